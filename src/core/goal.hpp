#pragma once

#include <cstdint>
#include <vector>

#include "core/question.hpp"

namespace knn {

/// What a result makes of the pairs that a Question finds. For any aim but the nearest, the question has a
/// radius, and its k is unused.
struct Goal {
    Aim aim = Aim::nearest;
    /// For counts: ascending, and the last is the question's.
    std::vector<double> radii;
    /// For components.
    int64_t min_size = 1;
    /// For the nearest: only each list's last entry is stored.
    bool kth_only = false;
    bool skip_invalid = false;

    [[nodiscard]] bool has_lists() const { return aim == Aim::nearest || aim == Aim::pairs; }
};

/// Each row's group as a code, for the rows from `first_row` on. Equal codes mean equal labels.
struct GroupCodes {
    int64_t first_row = 0;
    std::vector<int32_t> codes;

    /// Those from that row on. Null if there are none.
    [[nodiscard]] const int32_t* from(int64_t row) const {
        return codes.empty() ? nullptr : codes.data() + (row - first_row);
    }
};

/// Training rows or queries that --skip-invalid left out.
struct Skipped {
    int64_t rows = 0;
    int64_t queries = 0;
};

}  // namespace knn
