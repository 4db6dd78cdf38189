#pragma once

#include <cmath>
#include <span>

#include "core/distance.hpp"
#include "core/error.hpp"
#include "core/question.hpp"
#include "core/row_source.hpp"

namespace knn {

/// False for NaN, infinity and magnitudes above max_magnitude.
KNN_HOST_DEVICE inline bool is_valid_value(double value) {
    return std::fabs(value) <= max_magnitude;
}

/// Whether --skip-invalid leaves it out: it has NaN or infinity, or no direction where the metric needs one.
bool may_be_skipped(Metric metric, std::span<const double> values);

/// It may not be skipped, every value is valid, and on the sphere so is its latitude.
bool is_valid_row(Metric metric, std::span<const double> values);

enum class Side { train, query };

/// Throws InputError unless the metric is defined on rows of these types. Back ends rely on it.
void check_element_types(Metric metric, ElementType train, ElementType queries);

/// Throws InputError unless both have the same columns, and as check_element_types().
void check_sides(Metric metric, const RowSource& train, const RowSource& queries);

/// Throws InputError unless the metric, the box and so many columns suit each other. Back ends rely on it.
void check_geometry(const Question& question, int64_t columns);

/// Throws InputError unless a distance under the metric could be that small.
void check_radius(Metric metric, double radius);

/// Thrown by code that sees rows but not where they came from. Whoever holds the source passes it to
/// explain_invalid_row().
class InvalidRow : public InputError {
public:
    InvalidRow(Side side, int64_t row);

    [[nodiscard]] Side side() const { return side_; }
    [[nodiscard]] int64_t row() const { return row_; }

private:
    Side side_;
    int64_t row_;
};

/// Reads the row again, and names its place, its fault and the remedy.
InputError explain_invalid_row(Metric metric, const RowSource& source, int64_t row);

}  // namespace knn
