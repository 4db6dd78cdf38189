#include "core/metric.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.hpp"

namespace knn {
namespace {

constexpr std::array<std::string_view, all_metrics.size()> names{
    "euclidean", "sqeuclidean", "cosine", "inner-product", "manhattan", "chebyshev", "hamming"};

}  // namespace

std::string_view metric_name(Metric metric) {
    return names.at(static_cast<size_t>(metric));
}

Metric parse_metric(std::string_view name) {
    for (const Metric metric : all_metrics) {
        if (metric_name(metric) == name) return metric;
    }
    throw InputError(fmt::format("unknown metric '{}'. Use one of: {}.", name, fmt::join(names, ", ")));
}

}  // namespace knn
