#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "core/rows.hpp"

namespace knn {

static_assert(std::endian::native == std::endian::little,
              "the readers take little-endian values as they are");

/// How one value lies in bytes. Integers have 1, 2, 4 or 8 of them, and reals 2, 4 or 8.
struct Scalar {
    /// Text is padded with zeros: `text` in bytes, and `wide_text` in 32-bit code points.
    enum class Kind { boolean, unsigned_integer, signed_integer, real, text, wide_text, other };

    enum class Coding {
        plain,
        bfloat16,  ///< the upper half of a float32
        biased,    ///< an integer whose highest bit is inverted
        letter,    ///< a boolean that is T or F. Any other byte is loaded as 2
        spaced,    ///< text that may be padded with spaces too, and is missing if it is empty
    };

    Kind kind = Kind::real;
    int64_t bytes = 4;
    bool big_endian = false;
    Coding coding = Coding::plain;

    [[nodiscard]] bool is_number() const { return kind <= Kind::real; }
    [[nodiscard]] bool is_text() const { return kind == Kind::text || kind == Kind::wide_text; }
    /// Of a number: the type in which it travels.
    [[nodiscard]] ElementType element() const;
    /// "float32", "int64, big-endian", "bool"
    [[nodiscard]] std::string name() const;
    bool operator==(const Scalar&) const = default;
};

Scalar scalar_of(ElementType type);

/// Of labels or targets. Booleans are integers. Only 64-bit unsigned types are `unsigned_integer`.
enum class ValueKind { integer, unsigned_integer, real, text };

}  // namespace knn
