#pragma once

#include "scan/filter/device.hpp"

namespace knn::device {

/// What a Device may provide so that a large batch costs less than the plain steps. docs/exactness.md says
/// why each leaves the result alone. Its functions are ordered with the device's. Those that have a body are
/// optional.
class Shortcuts {
public:
    /// For tests, `wish` has them taken however small the search is, or never.
    explicit Shortcuts(std::optional<bool> wish) : wish_(wish) {}
    virtual ~Shortcuts() = default;

    /// Reads KNN_SHORTCUTS, which is on or off. Throws InputError.
    static std::optional<bool> wish_from_environment();

    [[nodiscard]] bool are_allowed() const { return wish_.value_or(true); }
    [[nodiscard]] bool are_forced() const { return wish_.value_or(false); }

    /// Footprint::joined_rows, for a device whose launch of about 25 ms takes so many pairs. A join of fewer
    /// than `least_launches` would not repay its extra steps.
    [[nodiscard]] RowRange rows_to_join(double launch_pairs, double least_launches, int64_t k) const;

    // Guessed thresholds. A query that meets trouble is *set aside*: it has no candidates and gets none.

    /// As Device::settle(), but a threshold drops to about the candidate of this rank, which proves nothing.
    /// A query whose candidates overflow is set aside.
    virtual void guess(Members members, int64_t rank) = 0;
    /// Once all candidates are merged: fills Roster::missed with the queries that were set aside or whose
    /// list does not bear out the guess, and readies them for a plain search. The tally counts them as
    /// overflows.
    virtual void find_missed(int queries) = 0;
    /// As Device::gather_retried(), and into the same memory.
    virtual void gather_missed(int /*count*/) {}
    /// As Device::download(), and waits. Returns the queries, or none if `lists` is out of the device's
    /// reach.
    virtual std::vector<int> download_missed(int /*count*/, std::span<Neighbor> /*lists*/) { return {}; }

    // A self-join. Its rows lie in the slots from 0 on, as one span.

    /// Whether a pair's score serves both its rows.
    [[nodiscard]] virtual bool is_symmetric() const = 0;
    /// What Device::upload_queries() takes for the address of these rows, until the next call.
    virtual const std::byte* stored_rows(int64_t first_slot) = 0;
    /// Queries that keep the device busy in seed(). 0 if it has none.
    [[nodiscard]] virtual int seeded_queries() const { return 0; }
    /// In place of Device::filter(), and quicker, for queries without candidates. They get seeds_per_run for
    /// each `run` of tiles: each stands for the nearest of an equal part of the rows, and is good only for
    /// guess().
    virtual void seed(Members /*members*/, TileSet /*tiles*/, int /*run*/) {}
    /// Empties all candidates, which came from this share of the rows. Sets aside the queries that would have
    /// too many among all rows. The tally counts every query that is aside as an overflow.
    virtual void keep_only_thresholds(int queries, double share) = 0;
    /// May order the rows in bands of falling thresholds, so that one cut serves both rows of a pair. Only
    /// prepare_train() undoes that.
    virtual void order_in_bands(int /*rows*/, int /*band_rows*/) {}
    /// Filters these tiles for the rows at these positions, and offers each pair to whichever of its rows may
    /// want it. An overflow in the tally means that some offers were lost.
    virtual void filter_band(RowRange band, TileSet tiles) = 0;
    /// As guess(), with the rank k, for the candidates that were offered.
    virtual void settle_offers(Members members) = 0;

    // A tight cluster far from the frame's centre, which is number 0, has a *local centre* numbered from 1.

    [[nodiscard]] virtual int local_centres() const { return 0; }
    /// Gives each prepared query a *home*: the local centre that it lies close to, or else 0.
    virtual void find_homes(int /*queries*/) {}
    /// Until the next begin(), rows and queries are prepared about this centre. Thresholds and settled
    /// candidates hold under any.
    virtual void move_to(int /*centre*/) {}
    /// Fills Roster::missed with the queries whose home has its bit in `centres`, and aims them as they were
    /// last prepared. The tally counts them as overflows.
    virtual void call_home(int /*queries*/, uint64_t /*centres*/) {}

    // A *coarse* operand is multiplied twice as fast, and lets more rows through.

    /// What each row that it lets through costs, in filtered pairs. Empty where there is no such choice.
    [[nodiscard]] virtual std::optional<double> coarse_candidate_pairs() const { return std::nullopt; }
    [[nodiscard]] virtual bool is_coarse() const { return false; }
    /// All rows and queries must then be prepared again.
    virtual void set_coarse(bool /*is_coarse*/) {}
    /// Until the next begin(), queries are prepared with the doubt that the coarse operand would bring.
    virtual void feign_coarse() {}

private:
    std::optional<bool> wish_;
};

}  // namespace knn::device
