#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scan/backend.hpp"

namespace knn {

/// The processor's model and the instruction set that the kernels will use, for people.
std::string cpu_description();

/// The names of those that this processor has, fastest first.
std::vector<std::string> cpu_instruction_sets();

/// From the fastest and bluntest to the slowest and sharpest.
enum class CpuFilter {
    sketch,      ///< dot products of bytes, along a few axes only
    int8,        ///< dot products of bytes
    float32,     ///< dot products
    difference,  ///< direct differences in float32
    bit_count,   ///< for hamming, and for nothing else
    exact,       ///< no filter
};

/// Forces choices that affect only the speed. A filter that cannot serve a search uses the nearest that can.
struct CpuOptions {
    std::optional<std::string> instruction_set;
    std::optional<CpuFilter> filter;
    /// Scores the pairs of a self-join once even where it is too small to gain by that.
    bool joins_eagerly = false;
};

/// Throws Error for an instruction set that the processor lacks.
std::unique_ptr<Backend> make_cpu_backend(int threads, const CpuOptions& options = {});

}  // namespace knn
