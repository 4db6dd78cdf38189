#include "core/frame.hpp"

#include <algorithm>

#include "core/distance.hpp"
#include "core/reference.hpp"
#include "core/validate.hpp"

namespace knn {
namespace {

double median(std::vector<double>& values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
}

}  // namespace

Frame choose_frame(Metric metric, RowsView sample) {
    Frame frame{std::vector<double>(sample.columns), 1};
    if (metric == Metric::hamming) return frame;

    std::vector<std::vector<double>> points;
    std::vector<double> point(sample.columns);
    for (int64_t i = 0; i < sample.rows; ++i) {
        widen(sample.row(i), sample.type, point);
        if (!is_valid_row(metric, point)) continue;
        load_point(metric, sample, i, point);
        points.push_back(point);
    }
    if (points.empty()) return frame;

    std::vector<double> values(points.size());
    for (int64_t column = 0; column < sample.columns; ++column) {
        std::ranges::transform(points, values.begin(), [&](const auto& p) { return p[column]; });
        frame.centre[column] = median(values);
    }

    values.clear();
    for (const auto& p : points) {
        const double extent = reference_key(Metric::chebyshev, p, frame.centre);
        if (extent > 0) values.push_back(extent);
    }
    if (!values.empty()) frame.scale = std::min(unit_scale(median(values)), 0x1p900);
    return frame;
}

}  // namespace knn
