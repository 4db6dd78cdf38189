#pragma once

// The commands. Each has its options, its help and its work, mostly in one file, and a row of the table in
// commands.cpp.

#include <exception>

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

/// What a command line asks for.
struct Invocation {
    /// Collective. It fails by throwing AgreedError.
    std::function<void(const Context&)> run;
    /// The output of work that a stop signal makes checkpoint. If it is empty, the signal ends the process.
    std::string resumable_output;
    /// If not, one process answers. That works in an interactive job step, where MPI would wait for others.
    bool needs_ranks = true;
    bool quiet = false;
    /// What --config held for this process.
    std::string config_text;
    /// In place of `run`: what is wrong with the command line. The ranks agree on who says so.
    std::exception_ptr mistake;
};

/// Declares a command's options, and parses them.
using ParseCommand = Invocation(Parser& parser);
ParseCommand parse_search, parse_components, parse_devices, parse_inspect, parse_generate, parse_verify,
    parse_predict, parse_export;

/// `arguments` leaves out the program's name.
Invocation parse_command_line(Arguments arguments);

/// For --help: a line a named command.
std::string list_commands();

/// An invocation that only prints `text`.
Invocation answer(const std::string& text);

/// Collective. The work of a search and of `components`.
void run_job(const Context& context, const JobOptions& options);

// What the search's options can ask for in place of a search.
std::string version_text();
void run_self_check(const Context& context, const SiteOptions& placement);

/// Collective. Runs `work` on rank 0, and fails on every rank if it throws.
inline void on_root(const Group& group, const std::function<void()>& work) {
    group.agree([&] {
        if (group.is_root()) work();
    });
}

}  // namespace knn::cli
