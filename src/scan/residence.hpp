#pragma once

#include <map>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// Which training rows a back end holds, and in which of its *slots*. A run lies in consecutive slots. It is
/// prepared in *spans*, within each of which rows may be reordered, so a scan can begin or end only where a
/// span does.
class Residence {
public:
    Residence() = default;
    /// Spans begin at a `multiple` of slots. Unless it `keeps` them, every run finds all the slots empty.
    Residence(int64_t slots, int64_t multiple, bool keeps)
        : slots_(slots), multiple_(multiple), keeps_(keeps) {}

    struct Stay {
        int64_t first_slot = 0;
        /// If not, the run passes through the slots from the first on, and nothing of it is kept.
        bool fits = true;
        /// Rows have been appended to the run, and more may be.
        bool grows = false;
        /// Of the spans that are held, counted from the start of the run. The back end adds each that it
        /// finishes.
        std::vector<int64_t> span_ends;
        /// For a back end that has several ways to prepare rows: which one those spans are in.
        int64_t edition = 0;

        [[nodiscard]] int64_t held_rows() const { return span_ends.empty() ? 0 : span_ends.back(); }
    };

    /// Finds what is held of the run's front, and makes room for the rest. It is valid until the next call.
    Stay& admit(RowRange run);

    /// How many of `rows` new ones the next span should take. Where a run grows, its ragged end gets a span
    /// of its own, which is all that the next rows make stale.
    [[nodiscard]] int64_t span_rows(const Stay& stay, int64_t rows) const {
        return stay.grows && rows > multiple_ ? rows / multiple_ * multiple_ : rows;
    }

    [[nodiscard]] int64_t slots() const { return slots_; }

    void clear() { runs_.clear(); }

private:
    /// The first slot after all that is held.
    [[nodiscard]] int64_t free_slot() const;

    int64_t slots_ = 0;
    int64_t multiple_ = 1;
    bool keeps_ = false;
    /// By first row.
    std::map<int64_t, Stay> runs_;
    Stay passing_;
};

}  // namespace knn
