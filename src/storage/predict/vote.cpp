#include "storage/predict/vote.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/distance.hpp"

namespace knn {

void weigh_by_distance(std::span<const double> distances, std::span<double> weights) {
    std::ranges::transform(distances, weights.begin(),
                           [](double distance) { return distance > 0 ? 1 / distance : INFINITY; });
    const double largest = std::ranges::max(weights);
    if (std::isinf(largest)) {
        for (double& weight : weights) weight = std::isinf(weight) ? 1 : 0;
        return;
    }
    // A power of two changes no rounding, and keeps the sums from overflowing.
    const double scale = unit_scale(largest);
    for (double& weight : weights) weight *= scale;
}

void vote(std::span<const double> weights, std::span<const uint32_t> classes, std::span<double> probabilities,
          std::span<uint32_t> winners) {
    const size_t outputs = winners.size();
    const size_t class_count = probabilities.size() / outputs;
    std::ranges::fill(probabilities, 0.0);
    std::ranges::fill(winners, class_count);
    for (size_t output = 0; output < outputs && !weights.empty(); ++output) {
        const std::span shares = probabilities.subspan(output * class_count, class_count);
        for (size_t i = 0; i < weights.size(); ++i) shares[classes[i * outputs + output]] += weights[i];
        winners[output] = static_cast<uint32_t>(std::ranges::max_element(shares) - shares.begin());
        const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
        for (double& share : shares) share /= total;
    }
}

void average(std::span<const double> weights, std::span<const double> targets, std::span<double> means) {
    std::ranges::fill(means, 0.0);
    for (size_t i = 0; i < weights.size(); ++i) {
        for (size_t j = 0; j < means.size(); ++j) means[j] += weights[i] * targets[i * means.size() + j];
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& mean : means) mean = weights.empty() ? NAN : mean / total;
}

}  // namespace knn
