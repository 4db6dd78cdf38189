#pragma once

// SIGUSR1, SIGTERM and SIGINT, which ask a search to stop.
//
// Libraries replace signal handlers when they load: PoCL does, at times of its own choosing. So the signals
// are blocked instead, in every thread, and a search looks for pending ones.

namespace knn::cli {

/// Call it before any thread starts, since threads inherit the mask. From then on, the signals wait.
void hold_stop_signals();

/// For a command that has nothing to save: the signals, one that waits included, end the process again.
void release_stop_signals();

/// For a library's thread that has unblocked the signals. Call it again after MPI or a back end has started.
void catch_stop_signals();

/// Whether one has come.
bool stop_was_signalled();

/// For a signal that comes before the search has begun, when there is nothing to save. Throws Error.
void stop_if_signalled();

}  // namespace knn::cli
