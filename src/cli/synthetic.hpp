#pragma once

// Seeded tables for trials. A row depends only on the recipe, the side and its number, so any rank can make
// any part, and no library function that could differ between machines is involved.

#include <cstdint>

#include "core/row_source.hpp"
#include "core/validate.hpp"

namespace knn::cli {

enum class Distribution { clustered, uniform };

struct Recipe {
    int64_t columns = 1;
    ElementType type = ElementType::float32;
    Distribution distribution = Distribution::clustered;
    int64_t clusters = 100;
    int64_t seed = 0;
};

/// Floating-point values lie in [−1, 1]; integers span their type. Both sides share their clusters.
class SyntheticSource final : public RowSource {
public:
    SyntheticSource(Recipe recipe, Side side, int64_t rows) : recipe_(recipe), side_(side), rows_(rows) {}

    [[nodiscard]] int64_t rows() const override { return rows_; }
    [[nodiscard]] int64_t columns() const override { return recipe_.columns; }
    [[nodiscard]] ElementType type() const override { return recipe_.type; }
    void read(RowRange range, std::byte* out, int threads) const override;

private:
    void make_row(int64_t row, std::byte* out) const;

    Recipe recipe_;
    Side side_;
    int64_t rows_;
};

}  // namespace knn::cli
