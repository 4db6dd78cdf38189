#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/neighbor.hpp"

namespace knn {

/// Part of a list that is too long to hold: the first so many entries that sort after one.
struct Page {
    Neighbor after{-std::numeric_limits<double>::infinity(), -1};
    int64_t entries = 0;
};

/// Gathers lists of any length from pairs that come in any order.
class PairStore {
public:
    /// What an entry takes at most, from add() until it has been handed out.
    static constexpr int64_t bytes_per_entry = 64;

    /// With a page, there is at most one query. More than `most_entries` make add() throw InputError.
    PairStore(int64_t queries, int64_t most_entries, std::optional<Page> page);

    /// On any thread.
    void add(int64_t query, std::span<const Neighbor> entries);

    /// Once only. `own_row`, if there is one, gives the row that is left out of a query's list. It
    /// calls `make_room` with the number of entries, then `write`, on any threads, with a place and the
    /// sorted entries from there on. Returns where each list begins, and the last one ends.
    std::vector<int64_t> finish(const std::function<int64_t(int64_t)>& own_row, int threads,
                                const std::function<void(int64_t)>& make_room,
                                const std::function<void(int64_t, std::span<const Neighbor>)>& write);

    [[nodiscard]] const std::optional<Page>& page() const { return page_; }
    [[nodiscard]] int64_t most_entries() const { return most_entries_; }

private:
    struct Entry {
        double key;
        int64_t row;
        int64_t query;

        [[nodiscard]] Neighbor neighbor() const { return {key, row}; }
    };

    using Entries = std::pmr::deque<Entry>;

    /// Memory in huge pages, which is given back only at the end. With the heap's, mapping pages took most of
    /// the time.
    class Slabs final : public std::pmr::memory_resource {
        void* do_allocate(size_t bytes, size_t alignment) override;
        void do_deallocate(void* /*data*/, size_t /*bytes*/, size_t /*alignment*/) override {}
        [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
            return this == &other;
        }

        std::mutex mutex_;
        std::vector<AlignedArray<std::byte>> slabs_;
        std::span<std::byte> unused_;
        size_t given_bytes_ = 0;
    };

    /// Of consecutive queries.
    struct Shelf {
        /// Without slabs it can shrink.
        explicit Shelf(Slabs* slabs)
            : arena(slabs != nullptr ? slabs : std::pmr::null_memory_resource()),
              entries(slabs != nullptr ? &arena : std::pmr::new_delete_resource()) {}

        std::mutex mutex;
        std::pmr::monotonic_buffer_resource arena;
        Entries entries;
    };

    static void keep_first(Entries& entries, int64_t count);

    int64_t queries_;
    int64_t most_entries_;
    std::optional<Page> page_;
    int64_t shelf_queries_;
    Slabs slabs_;
    std::deque<Shelf> shelves_;
    std::atomic<int64_t> entries_ = 0;
};

}  // namespace knn
