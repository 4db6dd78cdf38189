#pragma once

#include <array>
#include <string_view>

#include "core/host_device.hpp"

namespace knn {

enum class Metric { euclidean, sqeuclidean, cosine, inner_product, manhattan, chebyshev, hamming };

inline constexpr std::array all_metrics{Metric::euclidean,     Metric::sqeuclidean, Metric::cosine,
                                        Metric::inner_product, Metric::manhattan,   Metric::chebyshev,
                                        Metric::hamming};

/// Those that take numbers of any type. Hamming takes the bits of uint8 alone.
inline constexpr std::array numeric_metrics{Metric::euclidean,     Metric::sqeuclidean, Metric::cosine,
                                            Metric::inner_product, Metric::manhattan,   Metric::chebyshev};

/// With or without the root.
KNN_HOST_DEVICE constexpr bool is_euclidean(Metric metric) {
    return metric == Metric::euclidean || metric == Metric::sqeuclidean;
}

/// Whether its key is a sum of squared differences.
KNN_HOST_DEVICE constexpr bool sums_squares(Metric metric) {
    return is_euclidean(metric) || metric == Metric::cosine;
}

/// The name on the command line and in the result file.
std::string_view metric_name(Metric metric);

/// Throws InputError, listing the known names.
Metric parse_metric(std::string_view name);

}  // namespace knn
