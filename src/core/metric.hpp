#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "core/host_device.hpp"

namespace knn {

enum class Metric {
    euclidean,
    sqeuclidean,
    cosine,
    inner_product,
    manhattan,
    chebyshev,
    hamming,
    correlation,
    great_circle
};

/// Those that are measured on the rows as they are. A Lens prepares rows for the last two.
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
    return is_euclidean(metric) || metric == Metric::cosine || metric == Metric::great_circle;
}

/// What back ends measure on the rows of a Lens.
constexpr Metric searched_metric(Metric metric) {
    return metric == Metric::correlation ? Metric::cosine : metric;
}

/// Calls `use` with the metric as a compile-time constant. The two Euclidean metrics have the same keys.
template <typename Use>
void with_metric(Metric metric, Use use) {
    switch (metric) {
        case Metric::cosine:
        case Metric::correlation:
            return use(std::integral_constant<Metric, Metric::cosine>{});
        case Metric::inner_product:
            return use(std::integral_constant<Metric, Metric::inner_product>{});
        case Metric::manhattan:
            return use(std::integral_constant<Metric, Metric::manhattan>{});
        case Metric::chebyshev:
            return use(std::integral_constant<Metric, Metric::chebyshev>{});
        case Metric::hamming:
            return use(std::integral_constant<Metric, Metric::hamming>{});
        case Metric::euclidean:
        case Metric::sqeuclidean:
        case Metric::great_circle:
            return use(std::integral_constant<Metric, Metric::sqeuclidean>{});
    }
}

/// The name on the command line and in the result file.
std::string_view metric_name(Metric metric);

/// Throws InputError, listing the known names.
Metric parse_metric(std::string_view name);

}  // namespace knn
