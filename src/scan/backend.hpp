#pragma once

// What the search asks of a device. A back end knows nothing of MPI or files.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/neighbor.hpp"
#include "core/question.hpp"
#include "core/rows.hpp"
#include "scan/collector.hpp"
#include "scan/device_arrays.hpp"
#include "scan/forecast.hpp"

namespace knn {

/// What is asked, and of what kind of rows.
struct Shape {
    Question question;
    int64_t columns = 0;
    ElementType train_type = ElementType::float32;
    ElementType query_type = ElementType::float32;
    /// Method::tree if the question needs it. Otherwise it affects only the speed.
    Method method = Method::filter;
    /// With a Collector's aim, k says only how many pairs a query has room for on their way to it.
    Aim aim = Aim::nearest;
    /// With a Collector's aim, the greatest key that it takes. Only forecasts use it.
    std::optional<double> collected_key;
};

/// A back end's own memory needs and preferences, from which the plan is made. The caller's buffers for
/// chunks, batches and lists are not in it. A back end without a device leaves the device's fields zero.
struct Footprint {
    int64_t host_fixed_bytes = 0;
    int64_t host_bytes_per_query = 0;
    int64_t host_bytes_per_chunk_row = 0;
    /// For each of Sizes::device_rows. Trees need it, on the CPU too.
    int64_t host_bytes_per_row = 0;

    int64_t device_fixed_bytes = 0;
    int64_t device_bytes_per_query = 0;
    int64_t device_bytes_per_row = 0;
    /// Sizes::device_rows is a multiple of this, and at least twice it. A resident run occupies a multiple.
    int64_t device_row_multiple = 1;

    /// Larger chunks gain nothing.
    int64_t preferred_chunk_rows = 1;
    /// Larger batches gain nothing where the training rows need not be read and uploaded again.
    int64_t preferred_batch_rows = 1;
    /// A self-join of so many resident rows is much quicker as one batch, since each pair is then scored
    /// once.
    RowRange joined_rows;

    [[nodiscard]] bool joins(int64_t rows) const {
        return joined_rows.begin <= rows && rows < joined_rows.end;
    }
};

/// The plan's limits, as a back end sees them.
struct Sizes {
    int64_t batch_rows = 1;
    int64_t chunk_rows = 1;
    /// Training rows that the back end has room to hold, if its footprint has bytes per row on the host or on
    /// the device. It has nothing to do with chunk_rows.
    int64_t device_rows = 0;
    /// Every run of this rank fits in device_rows at once, so each needs uploading only once.
    bool resident = false;
};

/// Host memory, aligned to 64 bytes.
using HostBuffer = Buffer;

struct Chunk {
    /// In the host's memory or, for a back end that has DeviceArrays, perhaps in its device's. So is a batch.
    RowsView rows;
    int64_t first_row = 0;
    /// These rows stay at this address until the next configure(), so what is prepared from them can be kept.
    bool stays = false;
};

/// Consecutive training rows, in chunks of at most Sizes::chunk_rows. Nothing is read before the first
/// next(), so a back end that still holds these rows pays nothing for them.
class ChunkRun {
public:
    virtual ~ChunkRun() = default;

    [[nodiscard]] virtual RowRange rows() const = 0;

    /// Its rows lie ready, so that a thread to fetch them would cost more than it hides.
    [[nodiscard]] virtual bool is_at_hand() const { return false; }

    /// Before the first next(): leaves out so many rows at the front, which the back end holds.
    virtual void skip(int64_t rows) = 0;

    /// Waits for the next chunk, which is valid until the following call or the end of the scan; empty after
    /// the last. Any one thread may call it. Throws what the reader threw.
    virtual std::optional<Chunk> next() = 0;
};

struct Batch {
    RowsView rows;
    /// The number of its first query. Until the next configure() or ask(), equal numbers mean equal queries.
    int64_t first_row = 0;
};

/// What the caller of a scan wants of it.
enum class Urge {
    go_on,
    end_soon,  ///< after the piece in hand, so that no work is lost
    end_now,   ///< within seconds, on any data
};

struct ScanRequest {
    /// One to Sizes::batch_rows queries.
    Batch batch;
    /// Empty, or one entry a query: only neighbours that sort before it are wanted.
    std::span<const Neighbor> limits;
    /// Receives one list a query: the first k wanted rows among those finished, padded with no_neighbor().
    std::span<Neighbor> lists;
    /// Optional. Called often, on any thread but one call at a time, with the pairs scanned since its last
    /// call. Pairs that are given up are taken back, as a negative number.
    std::function<Urge(int64_t pairs)> progress;
    /// How long the piece in hand may go on after Urge::end_now, before it is given up.
    double patience_seconds = 2;

    /// If the question is grouped: the group of each query of the batch, and of each row from row 0 on.
    const int32_t* query_groups = nullptr;
    const int32_t* row_groups = nullptr;

    /// For any aim but the nearest. It takes the place of `limits` and of leaving out a query's own row.
    /// `lists` is then only room, for at least 32 pairs. Pairs cannot be taken back, so a scan ends short
    /// only if it is urged to.
    const Collector* collector = nullptr;

    /// The queries are exactly the run's rows. Under Question::exclude_self their numbers tell as much. If a
    /// back end with a device has them among its Footprint::joined_rows, the batch needs no data.
    bool is_self_join = false;

    /// Optional. A back end may call it, on the scan's thread, with queries whose lists have arrived, and
    /// again with any whose list then changes.
    std::function<void(RowRange queries)> announce;

    [[nodiscard]] Admission admission(const Question& question) const {
        return question.admission(batch.first_row, query_groups, row_groups);
    }
    [[nodiscard]] std::span<Pair> room_for_pairs() const {
        return {reinterpret_cast<Pair*>(lists.data()), lists.size()};
    }
};

struct ScanOutcome {
    /// The front of the run that the lists cover. It is short if the scan was told to end, or if the back end
    /// wants the rest again, to cut it more finely. The caller must then drop_rows_from() its end.
    RowRange finished;
    /// Pairs whose float64 key was computed.
    int64_t reranked_pairs = 0;
    /// How long the device had nothing to do because a chunk had not been read.
    double read_wait_seconds = 0;
    /// 0 where there are no launches.
    double longest_launch_seconds = 0;
    /// Pairs of `finished` that were never looked at.
    int64_t pruned_pairs = 0;
    /// So many lists at the front are as they were last announced.
    int64_t announced_lists = 0;
};

/// One call at a time, from any thread; allocate_host() and freeing its buffers may overlap a scan.
/// It can serve many searches, and may keep its memory from one to the next.
class Backend {
public:
    virtual ~Backend() = default;

    /// What each method would cost; `shape.method` is ignored. The samples come from all over each table, and
    /// have up to forecast_sample() rows. They may be empty, overlap, or hold invalid rows.
    [[nodiscard]] virtual Forecast forecast(const Shape& shape, RowsView train, RowsView queries) const = 0;

    [[nodiscard]] virtual Footprint footprint(const Shape& shape) const = 0;

    /// Memory from which the device copies fastest. Chunks, batches and lists may also be in any other.
    virtual HostBuffer allocate_host(int64_t bytes) = 0;

    /// Null unless callers can have arrays on its device.
    [[nodiscard]] virtual const DeviceArrays* device_arrays() const { return nullptr; }

    /// Begins a search, and forgets the rows of the one before. `sample` is a few training rows from all over
    /// this rank's part: it may be empty or hold invalid rows, and it affects only the speed.
    virtual void configure(const Shape& shape, const Sizes& sizes, RowsView sample) = 0;

    /// Turns to another question of the same rows, and keeps those that it holds. `shape` may differ from
    /// configure()'s in anything but the metric, the box, the method and the training rows. It is quick where
    /// the room that it has will do.
    virtual void ask(const Shape& shape, int64_t batch_rows) = 0;

    /// Searches one run, which may be empty, for one batch. Throws InvalidRow for an invalid query or
    /// training row: the first that it meets. After any exception, configure() or ask() must come next.
    virtual ScanOutcome scan(const ScanRequest& request, ChunkRun& run) = 0;

    /// The filter in use since configure(), for the report: "float16 wgmma".
    [[nodiscard]] virtual std::string filter_name() const = 0;
};

}  // namespace knn
