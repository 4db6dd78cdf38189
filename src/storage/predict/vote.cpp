#include "storage/predict/vote.hpp"

#include <algorithm>
#include <cmath>
#include <map>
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
          std::span<Winner> winners) {
    const size_t outputs = winners.size();
    std::ranges::fill(probabilities, 0.0);
    for (size_t output = 0; output < outputs; ++output) {
        std::map<uint32_t, double> sums;
        for (size_t i = 0; i < weights.size(); ++i) sums[classes[i * outputs + output]] += weights[i];
        Winner winner;
        double total = 0;
        for (const auto& [index, sum] : sums) {
            if (sum > winner.share) winner = {index, sum};
            total += sum;
        }
        winners[output] = {winner.index, sums.empty() ? 0 : winner.share / total};
        if (probabilities.empty()) continue;
        for (const auto& [index, sum] : sums)
            probabilities[output * (probabilities.size() / outputs) + index] = sum / total;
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
