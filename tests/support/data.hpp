#pragma once

// Seeded data. No row is all zeros, so every metric accepts it.

#include <string_view>

#include "tests/support/table.hpp"

namespace knn::test {

/// SplitMix64: the same numbers with every standard library.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t bits();
    /// In [0, bound).
    int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(bound)); }
    /// In (0, 1).
    double uniform() { return (static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52; }
    /// Bell-shaped, with mean 0 and variance 1.
    double normal() { return (uniform() + uniform() + uniform() - 1.5) * 2; }

private:
    uint64_t state_;
};

/// Bell-shaped values for a floating-point type, and uniform ones over the whole range of an integer type.
Table random_rows(ElementType type, int64_t rows, int64_t columns, uint64_t seed);

struct TrainAndQueries {
    Table train;
    Table queries;
};

/// The names of the kinds of data that strain a filter or the float64 formula.
std::vector<std::string_view> hard_kinds();

TrainAndQueries hard_rows(std::string_view kind, int64_t rows, int64_t queries, int64_t columns);

}  // namespace knn::test
