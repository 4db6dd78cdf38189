#include "core/question.hpp"

#include <bit>
#include <cfloat>

#include "core/distance.hpp"

namespace knn {

double key_within(Metric metric, double radius) {
    if (metric != Metric::euclidean && metric != Metric::great_circle) return std::fmin(radius, DBL_MAX);
    // Positive numbers are in the order of their bits, and no distance falls as its key rises.
    uint64_t inside = 0;
    auto outside = std::bit_cast<uint64_t>(HUGE_VAL);
    while (outside - inside > 1) {
        const uint64_t middle = inside + (outside - inside) / 2;
        (distance_of_key(metric, std::bit_cast<double>(middle)) <= radius ? inside : outside) = middle;
    }
    return std::bit_cast<double>(inside);
}

Neighbor Question::limit() const {
    return radius ? Neighbor{key_within(metric, *radius), no_neighbor().row} : no_neighbor();
}

std::vector<double> box_of(std::vector<double> lengths, int64_t columns) {
    if (lengths.size() == 1) lengths.assign(columns, double{lengths.front()});
    // Zeros of the wrong count stay, for check_geometry() to refuse.
    if (lengths == std::vector<double>(lengths.empty() ? 0 : columns, 0)) lengths.clear();
    return lengths;
}

}  // namespace knn
