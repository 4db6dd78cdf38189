#pragma once

// Keys of rows and bounds of boxes, one at a time. docs/exactness.md says why a bound needs no slack: it is
// the key's own formula on gaps that are no larger, and rounding never reverses an order.

#include "core/distance.hpp"
#include "core/question.hpp"

namespace knn::tree {

/// Walks are compiled for each, since the general one pays for its choices in every column.
enum class Form { squares, periodic, general };

struct Measure {
    Metric metric = Metric::euclidean;
    int columns = 0;
    /// Null, or one a column.
    const double* periods = nullptr;

    /// It refers to the question's box.
    static Measure on_host(const Question& question, int64_t columns) {
        return {question.metric, static_cast<int>(columns),
                question.is_periodic() ? question.box.data() : nullptr};
    }

    [[nodiscard]] Form form() const {
        if (periods != nullptr) return Form::periodic;
        return sums_squares(metric) ? Form::squares : Form::general;
    }

    /// The metric whose accumulate() and combine() apply.
    template <Form form>
    [[nodiscard]] KNN_HOST_DEVICE Metric arithmetic() const {
        return form == Form::general ? metric : Metric::euclidean;
    }
};

/// At most nearest_image(query − value), for any value in [low, high].
KNN_HOST_DEVICE inline double nearest_gap(double query, double low, double high, double period) {
    const double least = std::fmax(std::fmax(query - high, low - query), 0.0);
    const double most = std::fmax(query - low, high - query);
    const double once = std::fmax(least - period, period - most);
    const double twice = std::fmax(least - 2 * period, 2 * period - most);
    return std::fmin(least, std::fmax(std::fmin(once, twice), 0.0));
}

template <Form form>
KNN_HOST_DEVICE double add_value(const Measure& measure, int column, double partial, double query,
                                 double value) {
    if constexpr (form == Form::periodic) {
        return accumulate(Metric::euclidean, partial, nearest_image(query - value, measure.periods[column]),
                          0);
    } else {
        return accumulate(measure.arithmetic<form>(), partial, query, value);
    }
}

/// What add_value() would give for the best value in [low, high], or one that is better still.
template <Form form>
KNN_HOST_DEVICE double add_interval(const Measure& measure, int column, double partial, double query,
                                    double low, double high) {
    if constexpr (form == Form::periodic) {
        return accumulate(Metric::euclidean, partial, nearest_gap(query, low, high, measure.periods[column]),
                          0);
    } else {
        const Metric metric = measure.arithmetic<form>();
        const double inside = query < low ? low : query > high ? high : query;
        const double furthest_along = query < 0 ? low : high;
        return accumulate(metric, partial, query, metric == Metric::inner_product ? furthest_along : inside);
    }
}

/// What add_value() would give for the worst value in [low, high], or one that is worse still.
template <Form form>
KNN_HOST_DEVICE double add_far_side(const Measure& measure, int column, double partial, double query,
                                    double low, double high) {
    const Metric metric = measure.arithmetic<form>();
    if (metric == Metric::inner_product) return accumulate(metric, partial, query, query < 0 ? high : low);
    double most = std::fmax(query - low, high - query);
    if constexpr (form == Form::periodic) {
        const double least = std::fmax(std::fmax(query - high, low - query), 0.0);
        most = std::fmin(most, std::fmax(measure.periods[column] - least, most - measure.periods[column]));
    }
    return accumulate(metric, partial, most, 0);
}

/// A row's key, given key_of_total(). `values` are its columns, `stride` apart.
KNN_HOST_DEVICE inline double whole_key(const Measure& measure, double key, const double* query,
                                        const double* values, int64_t stride) {
    if (measure.metric != Metric::great_circle || key <= right_angle_key) return key;
    return far_key(key, query[0] + values[0], query[1] + values[stride], query[2] + values[2 * stride]);
}

/// For a walk that is compiled for no particular number of columns.
inline constexpr int any_width = 0;

/// The total of distance.hpp over columns first, first + stride, and so on, where add(partial, column)
/// accumulates one. If `columns` is a constant up to 16, so is each column once this is inlined.
template <int first = 0, int stride = 1, typename Add>
KNN_HOST_DEVICE double total(Metric metric, int columns, const Add& add) {
    if constexpr (stride == distance_lanes) {
        double partial = add(0.0, first);
        for (int column = first + stride; column < columns; column += stride) partial = add(partial, column);
        return partial;
    } else {
        const double sum = total<first, 2 * stride>(metric, columns, add);
        if (first + stride >= columns) return sum;
        return combine(metric, sum, total<first + stride, 2 * stride>(metric, columns, add));
    }
}

}  // namespace knn::tree
