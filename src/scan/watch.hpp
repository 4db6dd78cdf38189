#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <optional>

#include "core/units.hpp"
#include "scan/backend.hpp"

namespace knn {

/// Follows one scan through its *pieces*: the stretches of rows between which it can end without loss. Back
/// ends size those by a model, which data that defeats the filter or the trees can make a thousand times too
/// kind. So the clock has the last word.
class Watch {
public:
    /// `most_pairs` belongs to the back end and outlives the scan. It starts infinite, and becomes what a
    /// piece should not exceed, going by those before it.
    Watch(const ScanRequest& request, double& most_pairs) : request_(request), most_pairs_(most_pairs) {}

    void begin_piece(int64_t pairs) {
        piece_pairs_ = pairs;
        done_pairs_ = 0;
        is_given_up_ = false;
        piece_clock_ = {};
    }

    /// Counts pairs of the piece, on any thread. Returns false once the piece has been given up.
    bool advance(int64_t pairs) {
        const std::scoped_lock lock(mutex_);
        done_pairs_ += pairs;
        if (request_.progress) urge_ = std::max(urge_.load(), request_.progress(pairs));
        if (urge_ == Urge::end_now && !patience_clock_) patience_clock_.emplace();
        if (patience_clock_ && patience_clock_->seconds() >= request_.patience_seconds) is_given_up_ = true;
        return !is_given_up_;
    }

    /// Gives the piece up if it would take many times as long as a piece should, and the caller may want to
    /// stop. On any thread.
    void give_up_if_slow() {
        const std::scoped_lock lock(mutex_);
        const double seconds = piece_clock_.seconds();
        if (request_.progress && request_.collector == nullptr && seconds > piece_seconds / 4 &&
            pairs_in(4 * piece_seconds) < static_cast<double>(piece_pairs_))
            is_given_up_ = true;
    }

    /// Returns whether the piece is finished. If not, the back end must drop its rows from the lists.
    bool end_piece() {
        // The time of a short piece is mostly overhead.
        const bool is_telling = piece_clock_.seconds() > piece_seconds / 32;
        most_pairs_ = is_telling ? std::max(pairs_in(piece_seconds), 1.0) : 2 * most_pairs_;
        if (is_given_up_ && request_.progress) request_.progress(-done_pairs_);
        return !is_given_up_;
    }

    [[nodiscard]] bool is_given_up() const { return is_given_up_; }

    /// Whether no further piece is wanted.
    [[nodiscard]] bool is_ending() const { return urge_ != Urge::go_on; }

    /// Whether not even a piece that was given up is to be tried again.
    [[nodiscard]] bool must_end() const { return urge_ == Urge::end_now; }

private:
    static constexpr double piece_seconds = 8;

    /// At this piece's rate so far.
    [[nodiscard]] double pairs_in(double seconds) const {
        return static_cast<double>(done_pairs_) * seconds / piece_clock_.seconds();
    }

    const ScanRequest& request_;
    double& most_pairs_;
    std::mutex mutex_;
    int64_t piece_pairs_ = 0;
    int64_t done_pairs_ = 0;
    Stopwatch piece_clock_;
    std::optional<Stopwatch> patience_clock_;
    std::atomic<Urge> urge_ = Urge::go_on;
    std::atomic<bool> is_given_up_ = false;
};

}  // namespace knn
