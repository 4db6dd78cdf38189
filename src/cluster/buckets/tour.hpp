#pragma once

#include "cluster/buckets/buckets.hpp"

namespace knn {

/// Queries of one rank whose answers fit in memory together.
struct QueryPage {
    const Table* table = nullptr;
    RowRange range;
};

/// Takes queries to the buckets that can matter to them, and their answers back:
///
///     every query goes to its home bucket
///     each bucket answers those, and sends on each whose limit reaches into other buckets
///     each bucket answers such visitors
///
/// The answers then wait, sorted by page. However many queries there are, a bucket is opened only twice.
class Tour {
public:
    /// Collective. Asks what `task` asks, of these pages instead. Every rank has as many, which may be empty.
    /// It is not for components.
    Tour(Buckets& buckets, const Task& task, std::span<const QueryPage> pages, const Caller& caller);

    [[nodiscard]] bool is_over() const { return next_page_ == std::ssize(skipped_); }
    /// Gives the next page's answers to a task with the same question, whose queries in `range` are that
    /// page.
    void hand_out(const Task& task, RowRange range, Statistics& statistics);

private:
    /// Receives a query's entries, by its place in a batch or a page.
    using EntryUser = std::function<void(int64_t place, std::span<const Neighbor>)>;

    /// The answers to some of a batch, one after another. The nearest rows go by their places in the bucket.
    struct Found {
        std::span<Neighbor> entries;
        /// Empty if every query has `width` entries, perhaps with padding.
        std::vector<int64_t> offsets;
        int64_t width = 0;

        [[nodiscard]] std::span<const Neighbor> of(int64_t index) const;
    };

    void send_home(std::span<const QueryPage> pages, Mail& queries, const Caller& caller);
    /// Answers the queries in every own bucket's bin. If there are `visitors`, these are at home.
    void answer(Mail& queries, Mail* visitors, const Caller& caller);
    /// Cuts a batch into parts whose lists of any length fit in memory.
    std::vector<RowRange> fitting_parts(const Table& queries, const Caller& caller);
    Found search(const Crowd& rows, const Crowd& batch, const Table& queries, RowRange part,
                 const Caller& caller);
    std::vector<int64_t> count(const Table& queries, RowRange part, const Caller& caller);
    void post(const Crowd& rows, const Crowd& batch, RowRange part, const Found& found, int64_t bucket,
              Mail* visitors);
    void read(Mail& mail, const EntryUser& use) const;

    Buckets& buckets_;
    Question question_;
    /// With no place for what it collects. Empty for the nearest.
    std::optional<Collector> collector_;
    int64_t most_entries_ = 0;
    std::optional<Page> page_;
    Crowd::Kind kind_;
    double share_done_ = 0;

    /// Each query has at most one letter in the first, from its home. Those of other buckets are in the
    /// second.
    Mail answers_;
    Mail additions_;
    /// For each page.
    std::vector<int64_t> skipped_;
    int64_t next_page_ = 0;
};

/// The entries that a query's answer has at most, unless it is a list of any length.
int64_t answer_entries(const Task& task);

}  // namespace knn
