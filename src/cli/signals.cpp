#include "cli/signals.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "core/error.hpp"

namespace knn::cli {
namespace {

constexpr std::array stop_signals{SIGUSR1, SIGTERM, SIGINT};

std::atomic<bool> was_caught =
    false;  // NOLINT(*-avoid-non-const-global-variables): a handler has no other way
static_assert(std::atomic<bool>::is_always_lock_free);

void change_mask(int how) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : stop_signals) sigaddset(&signals, number);
    pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

void hold_stop_signals() {
    change_mask(SIG_BLOCK);
}

void release_stop_signals() {
    change_mask(SIG_UNBLOCK);
}

void catch_stop_signals() {
    struct sigaction action {};
    action.sa_handler = [](int) { was_caught = true; };
    action.sa_flags = SA_RESTART;
    for (const int number : stop_signals) sigaction(number, &action, nullptr);
}

bool stop_was_signalled() {
    sigset_t pending;
    sigpending(&pending);
    return was_caught ||
           std::ranges::any_of(stop_signals, [&](int number) { return sigismember(&pending, number) == 1; });
}

void stop_if_signalled() {
    if (!stop_was_signalled()) return;
    throw Error("stopped before the search began. Run it again with --resume.", ExitCode::stopped);
}

}  // namespace knn::cli
