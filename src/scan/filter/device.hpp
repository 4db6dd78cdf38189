#pragma once

// What a GPU provides so that make_device_backend() can search on it: memory, and a kernel for each step.
// The order of the steps, the thresholds' pace, overflows and streaming are the same on every GPU.

#include "core/units.hpp"
#include "kernels/filter/work.hpp"
#include "scan/backend.hpp"

namespace knn::device {

/// Slots, queries and a query's candidates are counted in 32 bits.
inline constexpr int64_t max_count = int64_t{1} << 30;
/// The most rows that one prepare_train() takes.
inline constexpr int max_prepared_rows = 1 << 24;

/// Candidates a query: room for the k that are kept, their near-ties, and the hits of a stage.
constexpr int64_t candidate_capacity(int64_t k) {
    return round_up(4 * k + 384, tile_rows);
}

/// The most candidates that each query of a small batch gets, and the most queries in one. See QuickSweep.
inline constexpr int64_t roomy_capacity = 4096;
inline constexpr int64_t most_quick_queries = 4096;

/// A list of the batch's queries: all of them, those whose candidates overflowed in a stage, or those of the
/// latter that overflowed again. Shortcuts add the last.
enum class Roster { all, retried, hopeless, missed };

/// Members [first, first + count) of a roster.
struct Members {
    Roster roster = Roster::all;
    int first = 0;
    int count = 0;
};

/// How much one launch may do. Each is about 25 ms of work, far less than a display's watchdog allows.
struct LaunchBudget {
    double filtered_pairs;
    double exact_pairs;
    /// Values, for kernels that read one from memory for each use of it.
    double read_values;
    /// How many candidates merge() sorts at once. Each such piece moves the query's whole list.
    int merge_piece;
};

class Shortcuts;

/// Training rows lie in *slots*, counted from 0, and tile t has slots [t · tile_rows, (t + 1) · tile_rows).
/// Each query has a threshold, a limit, a sorted list of the k best, and candidates.
/// From begin() on, functions may return before their work is done; it is done in order. All throw Error.
class Device {
public:
    virtual ~Device() = default;

    /// The time that the filter takes for a pair, by the device's specifications. It needs no configure().
    [[nodiscard]] virtual double pair_seconds(const Shape& shape) const = 0;

    // As in Backend.
    [[nodiscard]] virtual Footprint footprint(const Shape& shape) const = 0;
    virtual HostBuffer allocate_host(int64_t bytes) = 0;
    [[nodiscard]] virtual std::string filter_name() const = 0;
    /// Returns the number of slots: a multiple of tile_rows, and at most sizes.device_rows.
    virtual int64_t configure(const Shape& shape, const Sizes& sizes, RowsView sample) = 0;

    virtual void ask(const Shape& shape, int64_t batch_rows) = 0;
    [[nodiscard]] virtual const DeviceArrays* device_arrays() const { return nullptr; }
    /// Null if it has none for the search that is configured.
    [[nodiscard]] virtual Shortcuts* shortcuts() { return nullptr; }
    /// How many candidates it has room for, over all queries. 0 if each query's capacity is fixed.
    [[nodiscard]] virtual int64_t candidate_room() const { return 0; }
    /// Without one, every pair goes through exact_scan().
    [[nodiscard]] virtual bool has_filter() const = 0;
    /// It may change from launch to launch.
    [[nodiscard]] virtual LaunchBudget budget() const = 0;

    /// Returns when the rows have arrived. Another thread calls it while kernels run on other slots.
    virtual void upload_train(int64_t first_slot, RowsView rows) = 0;

    /// Starts a scan on the calling thread, with an empty tally. The request lasts as long. With a
    /// `capacity`, each query has that many candidates, the scan is too short for its launches to be worth
    /// timing, and overflows are counted in the tally but join no roster.
    virtual void begin(const ScanRequest& request, Admission admission, int capacity) = 0;
    /// From now on, a slot plus this is the row number.
    virtual void set_row_offset(int64_t offset) = 0;

    /// If the scan is grouped, before these prepared slots are filtered.
    virtual void load_groups(int first_slot, int rows) = 0;

    /// Copies these queries of the batch, perhaps while earlier launches work on others.
    virtual void upload_queries(Members members, RowsView batch) = 0;
    /// These check rows, noting invalid ones in the tally, and round them for the filter.
    virtual void prepare_queries(Members members) = 0;
    virtual void prepare_train(int first_slot, int rows) = 0;

    /// Empties the lists and candidates. Thresholds follow the limits.
    virtual void reset_lists(Members members) = 0;

    /// Called once the retried roster is filled, and before it is filtered.
    virtual void gather_retried(int count) = 0;
    /// Empties the tally's `stage`.
    virtual void begin_stage() = 0;
    /// Appends to each query's candidates the rows that the certificate cannot drop.
    virtual void filter(Members members, TileSet tiles) = 0;
    /// Bounds the new candidates, lowers each threshold to the k-th upper bound, and drops what lies above
    /// it. A query whose candidates overflowed loses the new ones, and joins the roster after that of
    /// `members`.
    virtual void settle(Members members) = 0;

    /// Computes the candidates' keys, for queries that have at least `min_count`.
    virtual void rerank(Members members, int min_count) = 0;
    /// Computes the key of every pair, and makes candidates of those before the limit. The queries have no
    /// candidates, and room for all the rows.
    virtual void exact_scan(Members members, TileSet tiles) = 0;
    /// Merges candidates [begin, end), which have keys, into the lists of queries that have at least
    /// `min_count`. When `end` is the capacity, it also empties their candidates and lowers their limits and
    /// thresholds.
    virtual void merge(Members members, int min_count, int begin, int end) = 0;

    /// In place of merge(), for a scan with a collector, where settle() leaves thresholds alone: hands over
    /// all candidates, which have keys, and empties them.
    virtual void collect(Members members) = 0;

    /// Copies these queries' lists to their places in `lists`, which has one for each query of the batch.
    virtual void download(Members members, std::span<Neighbor> lists) = 0;
    /// Waits at least for that download(), counted from 0 since the last wait().
    virtual void await_download(int /*number*/) { wait(); }
    /// Waits for all work.
    virtual Tally wait() = 0;
    /// After a failure: waits until nothing uses the caller's memory any more.
    virtual void quiesce() noexcept = 0;
    /// The longest since the last call.
    virtual double take_longest_launch_seconds() = 0;
};

/// Fills in the sizes of chunk and batch that suit a GPU which `wave_queries` keep busy once.
void add_preferences(Footprint& footprint, const Shape& shape, int64_t wave_queries);

std::unique_ptr<Backend> make_device_backend(std::unique_ptr<Device> device);

}  // namespace knn::device
