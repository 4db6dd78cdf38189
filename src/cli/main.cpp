#include <csignal>
#include <optional>
#include <thread>

#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "cluster/comm/runtime.hpp"

namespace knn::cli {
namespace {

/// Lone ranks cannot agree on who speaks, so the launcher's first does. The others give it time, since a
/// launcher may kill them all as soon as one has failed.
ExitCode refuse_launch(const std::string& message) {
    if (is_first_process()) {
        print_error(message);
    } else {
        std::this_thread::sleep_for(std::chrono::seconds(2));
    }
    return ExitCode::bad_input;
}

/// These answer in one process, and so work in an interactive job step, where MPI would wait for other ranks.
bool needs_ranks(const std::vector<std::string>& arguments) {
    if (!arguments.empty() && arguments.front() == "inspect") return false;
    try {
        const auto command = parse_command_line(arguments).command;
        return !std::holds_alternative<HelpCommand>(command) &&
               !std::holds_alternative<VersionCommand>(command);
    } catch (const InputError&) {
        return true;  // The ranks agree on who says so.
    }
}

ExitCode run_program(const std::vector<std::string>& arguments) {
    const Stopwatch stopwatch;
    std::optional<MpiRuntime> runtime;
    Group world;
    try {
        if (needs_ranks(arguments)) {
            world = runtime.emplace().world();
            if (const std::optional<std::string> lone = runtime->lone_rank()) return refuse_launch(*lone);
        } else if (!is_first_process()) {
            return ExitCode::done;
        }
        Invocation invocation;
        world.agree([&] { invocation = parse_command_line(arguments); });
        if (!std::holds_alternative<SearchCommand>(invocation.command)) release_stop_signals();
        const Context context{world, Console(world.is_root(), invocation.quiet), stopwatch};
        std::visit([&](const auto& command) { run(context, command); }, invocation.command);
        return ExitCode::done;
    } catch (const AgreedError& error) {
        const auto print = error.code() == ExitCode::stopped ? print_notice : print_error;
        if (world.is_root()) print(error.what());
        return error.code();
    } catch (...) {
        const Error error = current_error();
        print_error(error.what());
        if (world.size() > 1) runtime->abort(error.code());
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
