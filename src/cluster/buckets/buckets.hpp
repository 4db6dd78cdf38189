#pragma once

#include "cluster/buckets/atlas.hpp"
#include "cluster/buckets/crowd.hpp"
#include "cluster/buckets/sizes.hpp"
#include "core/buffer.hpp"
#include "index/own_rows.hpp"

namespace knn {

/// Consecutive rows of a rank's own table, and the number of the first among all ranks' rows.
struct Stretch {
    RowRange rows;
    int64_t first_number = 0;
};

/// From 0 up, and in no order that has to do with `number`'s.
inline int64_t scrambled(int64_t number) {
    uint64_t bits = static_cast<uint64_t>(number) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 32U)) * 0x9E3779B97F4A7C15U;
    return static_cast<int64_t>(bits >> 16U);
}

/// What one call of an engine hears and tells.
struct Caller {
    /// Never empty. It gets the share that is done, and may throw.
    std::function<void(double)> progress;
    Statistics& statistics;
};

/// The training rows of all ranks, sorted into buckets by position. A rank owns some consecutive buckets, and
/// has one at a time on its back end. Within a bucket rows keep their order, so ties fall as they should.
class Buckets {
public:
    struct Setting {
        BucketSizes sizes;
        /// Invalid rows and queries are left out, where that is allowed.
        bool skips = false;
        /// Where what does not fit in memory waits.
        std::string folder;
    };

    /// Collective. It takes over the back end of `own`, and reads its table twice. Both must outlive it.
    Buckets(const Group& group, Agree agree, OwnRows& own, std::vector<Stretch> stretches, int64_t columns,
            Setting setting, const std::function<void(double)>& progress);

    [[nodiscard]] const Group& group() const { return depot_.group; }
    [[nodiscard]] const BucketSizes& sizes() const { return setting_.sizes; }
    [[nodiscard]] const Atlas& atlas() const { return *atlas_; }
    [[nodiscard]] Depot& depot() { return depot_; }
    [[nodiscard]] const Crowd::Kind& kind() const { return kind_; }
    /// This rank's table, in stretches of at most so many rows.
    [[nodiscard]] std::vector<Stretch> pieces(int64_t most_rows) const;
    /// Over all ranks, with those that were skipped.
    [[nodiscard]] int64_t all_rows() const { return all_rows_; }
    /// Of this rank's table.
    [[nodiscard]] int64_t skipped_rows() const { return skipped_rows_; }
    /// In this rank's buckets.
    [[nodiscard]] int64_t own_rows() const { return own_rows_; }

    /// Collective. The kind in which every rank's rows of such a table travel.
    [[nodiscard]] Crowd::Kind common_kind(ElementType type, bool has_rows, bool has_groups) const;
    /// Collective. Runs work that is not, and may fail on some ranks only.
    void agree(const std::function<void()>& work) const { depot_.agree(work); }
    /// For the entries of a batch or a page, until the next call. They are not initialised.
    std::span<Neighbor> room(int64_t entries);
    /// For work that starts OpenMP's threads.
    void on_own_thread(const std::function<void()>& work) { held_.on_own_thread(work); }

    /// Calls `use` on several threads, for consecutive slices of so many items, with the memory that each
    /// slice may use for sorting.
    void in_slices(int64_t count, const std::function<void(RowRange slice, int64_t bytes)>& use);
    /// Puts a letter for each row of the range into its home's bin, with ids from `first_id` on. `number_of`
    /// gives a Spot's number for an id. If there is `covering`, its boxes grow. Returns how many it skipped.
    int64_t send_home(const Table& table, RowRange range, Crowd::Kind kind, int64_t first_id,
                      const std::function<int64_t(int64_t)>& number_of, Mail& mail,
                      Atlas* covering = nullptr);

    /// The rows of one of this rank's buckets, which is then the one in hand. Their ids are their numbers.
    const Crowd& open(int64_t bucket);
    /// As OwnRows::answer(), for the bucket in hand, whose rows go by their places in it. It must have some.
    void answer(const Task& task, const Caller& caller, double share_done);
    /// That bucket's rows, for a self-join.
    [[nodiscard]] const Table& table();

private:
    /// Collective. Calls `use` for each piece of this rank's table, and `between` equally often on every
    /// rank.
    void each_piece(const std::function<void(Stretch)>& use, const std::function<void()>& between);
    void choose_cuts(const std::function<void()>& poll);

    OwnRows& own_;
    std::vector<Stretch> stretches_;
    Setting setting_;
    Depot depot_;
    Crowd::Kind kind_;
    std::optional<Atlas> atlas_;
    Mail rows_;
    int64_t all_rows_ = 0;
    int64_t own_rows_ = 0;
    int64_t skipped_rows_ = 0;

    AlignedArray<Neighbor> room_;
    int64_t room_entries_ = 0;

    std::optional<int64_t> open_bucket_;
    std::optional<Crowd> open_rows_;
    /// Empty, or those rows.
    OwnRows held_;
};

}  // namespace knn
