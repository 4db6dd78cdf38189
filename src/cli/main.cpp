#include <csignal>
#include <optional>
#include <thread>

#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "comm/runtime.hpp"

namespace knn::cli {
namespace {

/// Lone ranks cannot agree on who speaks, so the launcher's first does. The others give it time, since a
/// launcher may kill them all as soon as one has failed.
ExitCode refuse_launch(const LoneRank& lone) {
    if (lone.is_first) {
        print_error(lone.message);
    } else {
        std::this_thread::sleep_for(std::chrono::seconds(2));
    }
    return ExitCode::bad_input;
}

ExitCode run_program(const std::vector<std::string>& arguments) {
    const Stopwatch stopwatch;
    std::optional<MpiRuntime> runtime;
    try {
        const Group& world = runtime.emplace().world();
        if (const std::optional<LoneRank> lone = runtime->lone_rank()) return refuse_launch(*lone);
        Invocation invocation;
        world.agree([&] { invocation = parse_command_line(arguments); });
        if (!std::holds_alternative<SearchCommand>(invocation.command)) release_stop_signals();
        const Context context{world, Console(world.is_root(), invocation.quiet), stopwatch};
        std::visit([&](const auto& command) { run(context, command); }, invocation.command);
        return ExitCode::done;
    } catch (const AgreedError& error) {
        const auto print = error.code() == ExitCode::stopped ? print_notice : print_error;
        if (runtime->world().is_root()) print(error.what());
        return error.code();
    } catch (...) {
        const Error error = current_error();
        print_error(error.what());
        if (runtime && runtime->world().size() > 1) runtime->abort(error.code());
        return error.code();
    }
}

}  // namespace
}  // namespace knn::cli

int main(int argc, char** argv) {
    knn::cli::hold_stop_signals();
    // A reader of our messages that goes away, as `head` does, must not kill the search.
    std::signal(SIGPIPE, SIG_IGN);
    // A write beyond `ulimit -f` then fails like any other, with a message.
    std::signal(SIGXFSZ, SIG_IGN);
    return static_cast<int>(knn::cli::run_program({argv + 1, argv + argc}));
}
