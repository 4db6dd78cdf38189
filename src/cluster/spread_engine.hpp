#pragma once

#include <deque>

#include "cluster/buckets/tour.hpp"
#include "index/engine.hpp"

namespace knn {

/// An index of the rows of many ranks. They stay where they were brought, and every query goes to all of
/// them; or, in few columns, they are sorted into Buckets. Every call that is not const is collective, and an
/// error on one rank is thrown on all.
class SpreadEngine final : public Engine {
public:
    /// Collective. It has no buckets, until one of the next two says otherwise.
    static std::unique_ptr<SpreadEngine> open(const Group& group, Site site, const IndexOptions& options);
    /// For the rows that there are now.
    void use_buckets(Buckets::Setting setting) { setting_ = std::move(setting); }
    /// From now on, wherever the rows suit them.
    void allow_buckets(bool skips) { chosen_skips_ = skips; }

    /// If it has buckets. After the next call, each of these in turn gets a call of its own with the same
    /// question. All are then answered in one tour. Every rank gives as many, none larger than a page.
    void expect(const Rows& queries, std::function<std::string(int64_t)> locate);

    /// Null until a question has needed them.
    [[nodiscard]] Buckets* buckets() const { return buckets_.get(); }
    [[nodiscard]] bool has_buckets() const override { return setting_.has_value(); }
    [[nodiscard]] int64_t own_skipped_rows() const override {
        return buckets_ ? buckets_->skipped_rows() : Engine::own_skipped_rows();
    }

    [[nodiscard]] int64_t size() const override { return size_; }
    [[nodiscard]] int64_t columns() const override { return size_ > 0 ? columns_ : Engine::columns(); }
    void add(const Rows& rows) override;
    void clear() override;
    void share_sets(std::span<int64_t> parents) override;

private:
    SpreadEngine(Group group, Site site, const IndexOptions& options, int64_t exchange_bytes)
        : Engine(std::move(site), options), group_(std::move(group)), exchange_bytes_(exchange_bytes) {}

    /// As Group::agree(), but an exception of the caller's own comes out as it is on its rank.
    void agree(const std::function<void()>& work) const override;
    void check_same(const std::function<std::string()>& describe) const override;
    [[nodiscard]] int64_t number_of(int64_t own_row) const override;
    void answer(const Task& task, const SearchOptions& options, Statistics& statistics) override;
    [[nodiscard]] bool is_alone() const override { return group_.size() == 1; }
    void forget_buckets();
    void choose_buckets();
    void answer_by_buckets(const Task& task, const Caller& caller);

    Group group_;
    /// For queries and answers on their way between ranks.
    int64_t exchange_bytes_;
    std::vector<Stretch> stretches_;
    int64_t size_ = 0;
    int64_t columns_ = 0;

    /// Buckets::Setting::skips, if it is the engine that chooses.
    std::optional<bool> chosen_skips_;
    std::optional<Buckets::Setting> setting_;
    std::unique_ptr<Buckets> buckets_;
    std::deque<Table> expected_;
    std::optional<Tour> tour_;
};

/// Collective. Afterwards every rank's DisjointSets, which are of the same members, are the union of all.
void unite_across(const Group& group, std::span<int64_t> parents);

/// Collective. What DistributedIndex is, over any transport.
Index spread_index(std::shared_ptr<Transport> transport, const Rows& train, const IndexOptions& options);

}  // namespace knn
