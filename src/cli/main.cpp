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

/// Collective. Every rank has parsed for itself, and a pipe or a node's own disk gives them different files.
void check_invocation(const Group& world, const Invocation& invocation) {
    const std::string first_text = world.broadcast(invocation.config_text);
    world.agree([&] {
        if (invocation.mistake) std::rethrow_exception(invocation.mistake);
        if (invocation.config_text == first_text) return;
        throw InputError("--config is not the same for every rank. Give a file that all nodes share.");
    });
}

ExitCode run_program(const Arguments& arguments) {
    const Stopwatch stopwatch;
    std::optional<MpiRuntime> runtime;
    Group world;
    try {
        const Invocation invocation = parse_command_line(arguments);
        if (invocation.needs_ranks) {
            world = runtime.emplace().world();
            if (const std::optional<std::string> lone = runtime->lone_rank()) return refuse_launch(*lone);
        } else if (!is_first_process()) {
            return ExitCode::done;
        }
        check_invocation(world, invocation);
        if (invocation.resumable_output.empty()) release_stop_signals();
        invocation.run({world, Console(world.is_root(), invocation.quiet), stopwatch});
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
    knn::end_unfed_input();
    return static_cast<int>(knn::cli::run_program({argv + 1, argv + argc}));
}
