#pragma once

#include "core/units.hpp"

namespace knn {

/// Shows a profiler, under the report's name for the phase, what this thread does while the timer lives.
class PhaseTimer {
public:
    /// Adds that time to `*seconds`, unless it is null.
    explicit PhaseTimer(const char* name, double* seconds = nullptr);
    ~PhaseTimer();
    PhaseTimer(const PhaseTimer&) = delete;
    PhaseTimer& operator=(const PhaseTimer&) = delete;

private:
    double* seconds_;
    Stopwatch watch_;
};

}  // namespace knn
