#pragma once

#include "scan/filter/device.hpp"
#include "scan/filter/pace.hpp"
#include "scan/filter/shortcuts.hpp"
#include "scan/watch.hpp"

namespace knn::device {

/// Calls `use` on consecutive parts of about wanted() queries, in multiples of `multiple`.
template <typename Wanted, typename Use>
void in_parts(Members members, int multiple, Wanted wanted, Use use) {
    for (int done = 0; done < members.count;) {
        const int left = members.count - done;
        const double most = wanted();
        const int size =
            most >= left ? left : std::min(left, std::max(1, static_cast<int>(most) / multiple) * multiple);
        use(Members{members.roster, members.first + done, size});
        done += size;
    }
}

/// Fewer queries do not repay preparing the rows about a centre of their own.
inline constexpr int least_party = 256;

/// The steps of one scan, in their order: it takes a batch through spans of training rows that are on the
/// device. Every function splits its work into launches that fit the device's LaunchBudget.
class Sweep {
public:
    /// `upload` says that the batch is not on the device yet. `most_span_pairs` is for a Watch.
    Sweep(Device& device, const Shape& shape, const ScanRequest& request, bool upload,
          double& most_span_pairs);

    /// Readies all queries now. Otherwise the first stage does so part by part, and hides their upload.
    void admit_all() { admit_until(all_.count); }

    /// The most rows for one Device::prepare_train().
    [[nodiscard]] int64_t max_prepare_rows() const;
    /// About a second of work for filter(), or a few on data that defeats the filter.
    [[nodiscard]] int64_t max_span_rows() const;

    /// Finds every candidate among prepared slots. False if it was told to end, and gave them up.
    [[nodiscard]] bool filter(int first_slot, int rows);

    // These need the device's Shortcuts, and only the first span of a scan can take one.

    /// As filter(), but with thresholds that are guessed, and checked at the end.
    [[nodiscard]] bool filter_by_guesses(int first_slot, int rows, bool is_last);
    /// As filter(), for a self-join, scoring each pair once. Empty if these rows do not suit that, and then
    /// neither this sweep nor the order of the rows is of any further use.
    [[nodiscard]] std::optional<bool> join();
    /// Of the queries, those that a shortcut has failed.
    [[nodiscard]] double missed_share() const { return static_cast<double>(missed_) / all_.count; }

    struct Trial {
        double candidates;
        double missed_share;
    };
    /// In place of a search: what filter_by_guesses() would leave to re-rank for a query, with the coarse
    /// operand.
    [[nodiscard]] Trial try_coarse(int first_slot, int rows);

    /// Queries that are filtered about one centre.
    struct Party {
        int centre;
        /// A bit for each of their homes.
        uint64_t homes;
        Pace pace;
    };
    /// In place of a search: divides the batch among the centres. Empty if too few queries would gain.
    [[nodiscard]] std::vector<Party> find_parties();
    /// From now on filter() prepares its span, of at most max_prepare_rows(), and the batch anew for each
    /// party, and leaves them so.
    void set_parties(std::vector<Party> parties) { parties_ = std::move(parties); }
    [[nodiscard]] bool has_parties() const { return !parties_.empty(); }

    /// Re-ranks and merges all candidates, after which their rows are no longer needed.
    void drain();

    /// Drains, and downloads the lists.
    void finish(ScanOutcome& outcome);

    [[nodiscard]] bool told_to_end() const { return watch_.is_ending(); }

    /// Waits for the device. Throws InvalidRow.
    Tally wait();

private:
    /// Uploads and prepares, if need be, the queries before `end`, and empties their lists. Each only once.
    void admit_until(int end);
    void prepare(Members members);
    [[nodiscard]] Members call_home(uint64_t homes);
    void filter_by_parties(int first_slot, int rows);
    /// Takes queries through the tiles, which count as so many pairs of the scan's progress.
    void run_stages(Members members, Pace& pace, TileSet tiles, int64_t pairs);
    /// With a rank, thresholds are guessed.
    StageTally run_stage(Members members, TileSet tiles, std::optional<int64_t> rank = std::nullopt);
    /// Takes all queries through the first `end` tiles, or as many as the time allows. Returns how many were
    /// set aside.
    int guess_stages(TileSet tiles, int end, int64_t pairs, double most_seconds = HUGE_VAL);
    /// Merges what a shortcut found, and searches again for the queries that it failed.
    void mend(TileSet tiles, bool is_last);
    /// Guesses a join's thresholds from the first `end` tiles. False if guess_stages() has to.
    bool seed(TileSet tiles, int end);
    void drain_and_download();
    /// False if it is better to download all lists again.
    bool resend_missed();
    void retry(Members members, TileSet tiles);
    void scan_exactly(Members members, TileSet tiles);
    void drain(Members members, int min_count);
    void merge(Members members, int min_count);

    [[nodiscard]] double pairs_per_launch() const;
    [[nodiscard]] double read_rows_per_launch() const;
    [[nodiscard]] int tiles_per_launch(int queries) const;
    [[nodiscard]] TileSet next_stage(const Pace& pace, Members members, TileSet tiles, int done) const;

    Device& device_;
    /// The caller's, with a collector's radius as its limits.
    ScanRequest request_;
    std::vector<Neighbor> radius_limits_;
    bool is_grouped_;
    int64_t columns_;
    int64_t k_;
    int capacity_;
    Members all_;
    Pace pace_;
    std::vector<Party> parties_;
    bool must_upload_;
    int admitted_ = 0;
    int missed_ = 0;
    /// All lists but those of the missed queries have been downloaded.
    bool is_sent_ = false;
    int64_t announced_ = 0;
    const double& most_span_pairs_;
    Watch watch_;
};

}  // namespace knn::device
