#pragma once

// What the bytes of an array's cell mean.

#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "storage/shard/scalar.hpp"

namespace knn {

/// The stored values that mean "no data".
struct Missing {
    std::vector<double> marks;
    /// So does every value outside these limits.
    double least = -std::numeric_limits<double>::infinity();
    double most = std::numeric_limits<double>::infinity();

    bool operator==(const Missing&) const = default;
};

inline auto encoded_members(Missing& missing) {
    return std::tie(missing.marks, missing.least, missing.most);
}

/// What a file's attributes make of a stored number, as netCDF's do.
struct Packing {
    bool as_unsigned = false;
    bool scaled = false;
    bool in_float32 = false;  ///< the product and the sum are each rounded to it
    double scale = 1;
    double offset = 0;

    bool operator==(const Packing&) const = default;
};

/// Values of one type within a cell, as the reader delivers it.
struct Field {
    std::string name;  ///< empty where the cell is one number
    Scalar scalar;
    int64_t offset = 0;
    int64_t count = 1;
    Missing missing;
    double fill = 0;  ///< what is found where nothing was written; it may be NaN
    Packing packing;

    bool operator==(const Field& other) const {
        const auto key = [](const Field& one) {
            return std::tuple(one.name, one.scalar, one.offset, one.count, one.missing,
                              std::bit_cast<uint64_t>(one.fill), one.packing);
        };
        return key(*this) == key(other);
    }
};

inline auto encoded_members(Field& field) {
    return std::tie(field.name, field.scalar, field.offset, field.count, field.missing, field.fill,
                    field.packing);
}

}  // namespace knn
