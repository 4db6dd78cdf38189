#pragma once

#include "cluster/comm/group.hpp"
#include "index/engine.hpp"

namespace knn {

/// An index whose rows stay on the ranks that brought them. Every call that is not const is collective, and
/// an error on one rank is thrown on all.
class SpreadEngine final : public Engine {
public:
    /// Collective.
    static std::unique_ptr<SpreadEngine> open(const Group& group, Site site, const IndexOptions& options);

    [[nodiscard]] int64_t size() const override { return size_; }
    [[nodiscard]] int64_t columns() const override { return size_ > 0 ? columns_ : Engine::columns(); }
    void add(const Rows& rows) override;
    void clear() override;
    void share_sets(std::span<int64_t> parents) override;

private:
    /// Own rows from `local` on have the numbers from `global` on, up to the next piece.
    struct Piece {
        int64_t local = 0;
        int64_t global = 0;
    };

    SpreadEngine(Group group, Site site, const IndexOptions& options, int64_t exchange_bytes)
        : Engine(std::move(site), options), group_(std::move(group)), exchange_bytes_(exchange_bytes) {}

    /// As Group::agree(), but an exception of the caller's own comes out as it is on its rank.
    void agree(const std::function<void()>& work) const override;
    void check_same(const std::function<std::string()>& describe) const override;
    [[nodiscard]] int64_t number_of(int64_t own_row) const override;
    void answer(const Task& task, const SearchOptions& options, Statistics& statistics) override;
    [[nodiscard]] bool is_alone() const override { return group_.size() == 1; }

    Group group_;
    /// For queries and answers on their way between ranks.
    int64_t exchange_bytes_;
    std::vector<Piece> pieces_;
    int64_t size_ = 0;
    int64_t columns_ = 0;
};

/// Collective. Afterwards every rank's DisjointSets, which are of the same members, are the union of all.
void unite_across(const Group& group, std::span<int64_t> parents);

/// Collective. What DistributedIndex is, over any transport.
Index spread_index(std::shared_ptr<Transport> transport, const Rows& train, const IndexOptions& options);

}  // namespace knn
