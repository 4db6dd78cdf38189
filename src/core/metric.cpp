#include "core/metric.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.hpp"

namespace knn {
namespace {

constexpr std::array<std::string_view, all_metrics.size() + 2> names{
    "euclidean", "sqeuclidean", "cosine",      "inner-product", "manhattan",
    "chebyshev", "hamming",     "correlation", "great-circle"};

}  // namespace

std::string_view metric_name(Metric metric) {
    return names.at(static_cast<size_t>(metric));
}

Metric parse_metric(std::string_view name) {
    for (size_t metric = 0; metric < names.size(); ++metric) {
        if (names.at(metric) == name) return static_cast<Metric>(metric);
    }
    throw InputError(fmt::format("unknown metric '{}'. Use one of: {}.", name, fmt::join(names, ", ")));
}

}  // namespace knn
