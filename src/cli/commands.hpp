#pragma once

// The commands, a file each. All are collective, and fail by throwing AgreedError.

#include "cli/console.hpp"
#include "cli/options.hpp"
#include "cluster/comm/group.hpp"

namespace knn::cli {

struct Context {
    Group world;
    Console console;
    /// Running since the process began.
    Stopwatch stopwatch;
};

void run(const Context& context, const HelpCommand& command);
void run(const Context& context, const VersionCommand& command);
void run(const Context& context, const SelfCheckCommand& command);
void run(const Context& context, const SearchCommand& command);
void run(const Context& context, const DevicesCommand& command);
void run(const Context& context, const InspectCommand& command);
void run(const Context& context, const GenerateCommand& command);
void run(const Context& context, const VerifyCommand& command);
void run(const Context& context, const PredictCommand& command);
void run(const Context& context, const ExportCommand& command);

/// Collective. Runs `work` on rank 0, and fails on every rank if it throws.
inline void on_root(const Group& group, const std::function<void()>& work) {
    group.agree([&] {
        if (group.is_root()) work();
    });
}

}  // namespace knn::cli
