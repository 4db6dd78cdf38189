#pragma once

// What several formats ask of a result.

#include <initializer_list>
#include <string_view>

#include "storage/result/result_reader.hpp"

namespace knn {

/// Throws InputError unless the result's metric is among those that `format` knows.
void require_metric(const ResultReader& result, std::string_view format, std::initializer_list<Metric> known);

/// Throws InputError if the result is periodic. For formats whose readers measure plain distances between
/// the vectors themselves.
void require_open_space(const ResultReader& result, std::string_view format);

/// The Euclidean distance under either Euclidean metric, and any other as it is.
double unsquared_distance(Metric metric, double distance);

/// Converts lists to the 32-bit numbers of a format. Throws InputError for one that does not fit.
class Narrower {
public:
    Narrower(const ResultReader& result, std::string_view format) : result_(result), format_(format) {}

    /// `what` names the number for a message: "row number".
    [[nodiscard]] int32_t integer(int64_t value, std::string_view what) const {
        if (value > INT32_MAX) refuse_integer(value, what);
        return static_cast<int32_t>(value);
    }

    [[nodiscard]] int32_t row(int64_t number) const { return integer(number, "row number"); }
    [[nodiscard]] float distance(double value) const;

private:
    [[noreturn]] void refuse_integer(int64_t value, std::string_view what) const;

    const ResultReader& result_;
    std::string_view format_;
};

inline double share_of(int64_t done, int64_t total) {
    return total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total);
}

/// Padding included.
inline double entries_of(const ResultHeader& header) {
    if (header.entries) return static_cast<double>(*header.entries);
    return static_cast<double>(header.queries()) * static_cast<double>(header.question.k);
}

}  // namespace knn
