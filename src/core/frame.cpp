#include "core/frame.hpp"

#include <algorithm>

#include "core/distance.hpp"
#include "core/reference.hpp"
#include "core/units.hpp"
#include "core/validate.hpp"

namespace knn {
namespace {

double median(std::vector<double>& values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
}

std::vector<std::vector<double>> valid_points(Metric metric, RowsView sample, int64_t stride) {
    std::vector<std::vector<double>> points;
    std::vector<double> point(sample.columns);
    for (int64_t i = 0; i < sample.rows; i += stride) {
        widen(sample.row(i), sample.type, point);
        if (!is_valid_row(metric, point)) continue;
        load_point(metric, sample, i, point);
        points.push_back(point);
    }
    return points;
}

/// In frame units. It stops adding once it has passed `enough`, which most pairs do in a few columns.
double squared_distance(std::span<const double> a, std::span<const double> b, double scale, double enough) {
    double sum = 0;
    for (size_t i = 0; i < a.size() && sum <= enough; ++i)
        sum += (a[i] - b[i]) * scale * ((a[i] - b[i]) * scale);
    return sum;
}

}  // namespace

Frame choose_frame(Metric metric, RowsView sample) {
    Frame frame{std::vector<double>(sample.columns), 1};
    if (metric == Metric::hamming) return frame;

    // An odd stride follows no power of two.
    const int64_t stride = divide_up(sample.rows, most_frame_rows(sample.columns)) | 1;
    const std::vector<std::vector<double>> points = valid_points(metric, sample, stride);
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

bool make_symmetric(Metric metric, Frame& frame) {
    if (metric != Metric::inner_product) return true;
    const std::vector<double> origin(frame.centre.size());
    const double length = std::sqrt(reference_key(Metric::sqeuclidean, origin, frame.centre));
    // That is the length of about two rows.
    if (length * frame.scale <= std::sqrt(static_cast<double>(origin.size())) / 2) frame.centre = origin;
    return frame.centre == origin;
}

std::vector<double> choose_local_centres(Metric metric, RowsView sample, const Frame& frame,
                                         double tightness) {
    constexpr int least_others = 3;
    std::vector<std::vector<double>> points = valid_points(metric, sample, 1);
    std::vector<double> centres;
    while (!points.empty() && std::ssize(centres) < most_local_centres * sample.columns) {
        const std::vector<double> leader = std::move(points.back());
        points.pop_back();
        const double reach = tightness * squared_distance(leader, frame.centre, frame.scale, HUGE_VAL);
        int others = 0;
        std::erase_if(points, [&](const std::vector<double>& point) {
            const double distance = squared_distance(leader, point, frame.scale, reach);
            // Equal rows have a cure of their own.
            if (distance > 0 && distance < reach) ++others;
            return distance < reach;
        });
        if (others >= least_others) centres.insert(centres.end(), leader.begin(), leader.end());
    }
    return centres;
}

}  // namespace knn
