#include "storage/export/conventions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"

namespace knn {

void require_metric(const ResultReader& result, std::string_view format,
                    std::initializer_list<Metric> known) {
    const Metric metric = result.header().question.metric;
    if (std::ranges::find(known, metric) != known.end()) return;
    std::vector<std::string_view> names(known.size());
    std::ranges::transform(known, names.begin(), metric_name);
    throw InputError(fmt::format(
        "{} was searched by {}, and the {} format knows only {}. Search by one of those, or export "
        "the row numbers alone with --format ivecs.",
        result.path(), metric_name(metric), format, fmt::join(names, ", ")));
}

void require_open_space(const ResultReader& result, std::string_view format) {
    if (!result.header().question.is_periodic()) return;
    throw InputError(fmt::format(
        "{} was searched in a periodic box, and the {} format has no periodic metric. Search without --box, "
        "or export the row numbers alone with --format ivecs.",
        result.path(), format));
}

double unsquared_distance(Metric metric, double distance) {
    return metric == Metric::sqeuclidean ? std::sqrt(distance) : distance;
}

float Narrower::distance(double value) const {
    if (std::fabs(value) <= std::numeric_limits<float>::max()) return static_cast<float>(value);
    throw InputError(
        fmt::format("{} holds a distance that the {} format would store as {}, which is beyond its float32. "
                    "Rescale the data, or export the row numbers alone with --format ivecs.",
                    result_.path(), format_, value));
}

void Narrower::refuse_integer(int64_t value, std::string_view what) const {
    throw InputError(
        fmt::format("{} holds the {} {}, and the {} format has 32-bit integers, which end at {}. Read "
                    "/neighbors from the result itself.",
                    result_.path(), what, value, format_, INT32_MAX));
}

}  // namespace knn
