#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "backends/cpu/prepared_rows.hpp"

namespace knn::cpu {

struct Candidate {
    LevelBounds bounds;
    int32_t row;
};

/// A query's candidates, and the threshold that they have passed.
struct Slot {
    int64_t query = 0;
    /// What the candidates' rows count among.
    const PreparedRows* rows = nullptr;
    Candidate* candidates = nullptr;
    int64_t count = 0;
    /// The count at which to tighten next.
    int64_t review_count = 0;
    float threshold = INFINITY;
};

inline int64_t slot_capacity(int64_t k) {
    return std::min<int64_t>(4 * k + 216, 8192);
}

/// Slots for the rows of one step of a self-join, which are queries too. Every thread finds candidates for
/// them: the queries that it scores against those rows.
class Mirror {
public:
    Mirror(int64_t max_queries, int64_t k)
        : capacity_(slot_capacity(k)),
          entries_(max_queries),
          thresholds_(max_queries),
          candidates_(max_queries * capacity_) {}

    static int64_t bytes_per_query(int64_t k) {
        return bytes_of<Entry> + bytes_of<float> + slot_capacity(k) * bytes_of<Candidate>;
    }

    [[nodiscard]] int64_t max_queries() const { return std::ssize(entries_); }

    /// Counted in the batch.
    [[nodiscard]] RowRange queries() const { return queries_; }

    /// Gives these queries of `batch` empty slots.
    void turn_to(const PreparedRows& batch, RowRange queries) {
        queries_ = queries;
        for (int64_t i = 0; i < queries.size(); ++i)
            entries_[i].slot = {queries.begin + i, &batch, &candidates_[i * capacity_]};
    }

    /// Perhaps an earlier one, which is higher.
    [[nodiscard]] float threshold(int64_t query) const {
        return thresholds_[query - queries_.begin].load(std::memory_order_relaxed);
    }

    /// Calls change(slot), under the slot's lock.
    template <typename Change>
    void with_slot(int64_t query, const Change& change) {
        Entry& entry = entries_[query - queries_.begin];
        const std::scoped_lock lock(entry.mutex);
        change(entry.slot);
        // A needless store would take the line from every other core.
        if (threshold(query) != entry.slot.threshold)
            thresholds_[query - queries_.begin].store(entry.slot.threshold, std::memory_order_relaxed);
    }

private:
    struct Entry {
        std::mutex mutex;
        Slot slot;
    };

    int64_t capacity_;
    RowRange queries_;
    std::vector<Entry> entries_;
    std::vector<std::atomic<float>> thresholds_;
    AlignedArray<Candidate> candidates_;
};

}  // namespace knn::cpu
