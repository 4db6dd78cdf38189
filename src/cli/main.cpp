#include <csignal>
#include <optional>

#include "cli/commands.hpp"
#include "comm/runtime.hpp"

int main(int argc, char** argv) {
    using namespace knn;
    const Stopwatch stopwatch;
    // A reader of our messages that goes away, as `head` does, must not kill the search.
    std::signal(SIGPIPE, SIG_IGN);

    std::optional<MpiRuntime> runtime;
    try {
        const Group& world = runtime.emplace().world();
        cli::Invocation invocation;
        world.agree([&] { invocation = cli::parse_command_line({argv + 1, argv + argc}); });
        const cli::Context context{world, cli::Console(world.is_root(), invocation.quiet), stopwatch};
        std::visit([&](const auto& command) { cli::run(context, command); }, invocation.command);
        return static_cast<int>(ExitCode::done);
    } catch (const AgreedError& error) {
        if (runtime->world().is_root()) cli::print_error(error.what());
        return static_cast<int>(error.code());
    } catch (...) {
        const Error error = current_error();
        cli::print_error(error.what());
        if (runtime && runtime->world().size() > 1) runtime->abort(error.code());
        return static_cast<int>(error.code());
    }
}
