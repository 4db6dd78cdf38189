#pragma once

// Exact nearest-neighbour search over rows that stay prepared between calls. docs/library.md is its manual.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "knn/rows.hpp"

namespace knn {

/// Each means what the command line's option of that name does. What is left empty is worked out from the
/// machine.
struct IndexOptions {
    std::string metric = "euclidean";
    /// The period of every column, or of each one, with 0 for an open column.
    std::vector<double> box;

    /// A row or query with NaN or infinity, or without the direction that the metric needs, is then nobody's
    /// neighbour and has none. Otherwise it is an error.
    bool skip_invalid = false;

    /// "auto", "cuda", "opencl" or "cpu".
    std::string backend = "auto";
    /// By default the device on which the rows lie, or else the first.
    std::optional<int> device;
    std::optional<int> threads;
    /// In bytes. The host's leaves out the index's copy of the rows. Rows that do not fit are streamed.
    std::optional<int64_t> memory;
    std::optional<int64_t> device_memory;

    /// False uses the caller's rows where they lie, which must then outlive the index and not change. They
    /// are checked and prepared by the first search, while it runs, which is the quickest way to search once.
    bool copy = true;

    /// As in SearchOptions, for the constructor, add() and reset().
    std::function<void(double share_done)> progress;
};

/// How a call went. Under a communicator, on this rank.
struct Statistics {
    /// For people: "GPU 0: NVIDIA H200", and "float16 wgmma".
    std::string device;
    std::string filter;
    /// The prepared rows were kept for the next call.
    bool resident = false;
    bool by_trees = false;
    double scan_seconds = 0;
    /// The part of that in which the device waited for rows.
    double read_wait_seconds = 0;
    double longest_launch_seconds = 0;
    /// Pairs whose float64 distance was computed.
    int64_t reranked_pairs = 0;
    /// Pairs that trees never looked at.
    double pruned_pairs = 0;
    /// Under skip_invalid.
    int64_t skipped_rows = 0;
    int64_t skipped_queries = 0;
};

struct SearchOptions {
    /// For search(): only rows at this distance or less are wanted.
    std::optional<double> radius;
    /// Unless any will do, rows and queries need Rows::groups.
    Grouping group = Grouping::any;
    /// In a self-join, lets a row be its own neighbour.
    bool include_self = false;
    /// Called on the calling thread, several times a second, with the share that is done. To stop the search,
    /// throw: the exception comes out of the call within seconds, and the index stays usable.
    std::function<void(double share_done)> progress;
    /// Filled in, unless it is null.
    Statistics* statistics = nullptr;
};

/// Rows, or `self_join`.
using Queries = std::optional<Rows>;
/// As queries: the index's own rows.
inline constexpr std::nullopt_t self_join = std::nullopt;

/// Entry j of query i is at i * k + j. Each list ascends by distance, then by row number. One with fewer than
/// k eligible rows is padded with row −1 at infinity.
struct Neighbors {
    int64_t queries = 0;
    int64_t k = 0;
    std::vector<double> distances;
    std::vector<int64_t> neighbors;
};

/// The list of query i is the entries from offsets[i] up to offsets[i + 1], in the same order as in
/// Neighbors.
struct Ragged {
    std::vector<int64_t> offsets;
    std::vector<double> distances;
    std::vector<int64_t> neighbors;
};

/// The caller's own memory for Neighbors: two arrays of queries × k.
struct Output {
    double* distances = nullptr;
    int64_t* neighbors = nullptr;
    int64_t queries = 0;
    /// As in Rows.
    std::optional<int> device;
    void* stream = nullptr;
};

class Engine;

/// Any thread may call it at any time; calls take turns. Each returns when its work is done, on a GPU too.
/// Bad arguments and bad values throw std::invalid_argument, and other failures std::runtime_error.
class Index {
public:
    explicit Index(const Rows& train, const IndexOptions& options = {});
    Index(Index&& other) noexcept;
    Index& operator=(Index&& other) noexcept;
    ~Index();

    /// The number of rows.
    [[nodiscard]] int64_t size() const;
    [[nodiscard]] int64_t columns() const;

    /// Appends rows, which are numbered after the others. If it throws, none has been added.
    void add(const Rows& rows);

    /// Replaces all rows, and keeps the device and its memory. If it throws, the index is empty.
    void reset(const Rows& train);

    /// Each query's k nearest rows.
    [[nodiscard]] Neighbors search(const Queries& queries, int64_t k,
                                   const SearchOptions& options = {}) const;
    void search_into(const Output& output, const Queries& queries, int64_t k,
                     const SearchOptions& options = {}) const;

    /// Each query's rows at a distance of at most `radius`.
    [[nodiscard]] Ragged within(const Queries& queries, double radius,
                                const SearchOptions& options = {}) const;

    /// How many of those there are, for each of some ascending radii: queries × radii.
    [[nodiscard]] std::vector<int64_t> count(const Queries& queries, const std::vector<double>& radii,
                                             const SearchOptions& options = {}) const;

    /// For each row, the lowest row that it reaches by steps of at most `radius`; −1 where it reaches fewer
    /// than `min_size`, itself included.
    [[nodiscard]] std::vector<int64_t> components(double radius, int64_t min_size = 1,
                                                  const SearchOptions& options = {}) const;

    /// How many lists a search of these queries gives.
    [[nodiscard]] int64_t query_count(const Queries& queries) const;

    /// For the library's own use.
    Index(const std::function<std::unique_ptr<Engine>()>& open, const Rows& train);

private:
    class Guarded;
    std::unique_ptr<Guarded> guarded_;
};

}  // namespace knn
