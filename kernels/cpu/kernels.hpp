#pragma once

// The CPU's vectorised loops, compiled once for each instruction set.
//
// A filter reads both sides as 32-bit *words*, each of one column or, wholly or in part, of four. Rows are
// interleaved word by word: queries in *tiles* of tile_queries, training rows in *panels* of
// Kernels::panel_rows.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/certificate.hpp"
#include "core/neighbor.hpp"
#include "core/rows.hpp"
#include "core/validate.hpp"
#include "kernels/tree/range_walk.hpp"

namespace knn::cpu {

inline constexpr int64_t tile_queries = 6;

/// Beyond this, float32's error bound is as wide as the spread of distances, and a filter drops little.
inline constexpr int64_t max_filter_columns = 32768;

/// Arrays of coordinates are padded with zeros to a multiple of this.
inline constexpr int64_t column_multiple = distance_lanes;

/// Rows of 16-bit integers have at most so many columns, and are padded with zeros to a multiple of that.
inline constexpr int64_t max_sketched_columns = 4096;
inline constexpr int64_t short_multiple = 32;

/// Valid rows, as the distance sees them. `factors` has an entry a row, and only cosine reads it.
struct Points {
    Metric metric;
    RowsView rows;
    const UnitFactors* factors;
};

/// The terms of a cut for each pair of some tiles and a panel, and the pairs to which it applies.
struct Cuts {
    /// One a query, padded to whole tiles.
    const CutTerms* of_queries = nullptr;
    /// The four members of CutTerms in order, each as an array over the panel's rows.
    const float* of_rows = nullptr;
    /// A bit for each of the panel's rows. The others are dropped.
    uint64_t wanted_rows = 0;
    /// The same, as a 0 or 1 for each query. Only FilterJob::mirrored has it.
    const uint8_t* wanted_queries = nullptr;
};

/// One panel and some tiles.
struct FilterJob {
    int64_t words;
    int64_t queries;
    const uint32_t* tiles;
    const uint32_t* panel;
    Cuts cuts;
    /// In a self-join: whether the query could be a neighbour of the row.
    Cuts mirrored;
};

/// A pair that either cut keeps. It may involve the padding of a tile.
struct Hit {
    uint16_t query;
    uint16_t row;
    float accumulator;
};

struct Filter {
    /// Roughly, and relative to a float32 dot product.
    double column_cost;
    int64_t (*words)(int64_t columns);
    /// Rounds padded coordinates. `words` has room for one a coordinate. Null for Kernels::bit_count.
    RoundedRow (*round)(Metric metric, Side side, std::span<const double> coordinates, uint32_t* words);
    /// Appends to `hits`, which has room for every pair, and returns their new end.
    Hit* (*run)(const FilterJob& job, Hit* hits);
};

template <typename T>
using Four = std::array<T, 4>;

/// Rows of 16-bit integers, each in one piece.
struct ShortKernels {
    /// Rounds padded coordinates.
    RoundedRow (*round)(Metric metric, std::span<const double> coordinates, int16_t* out);
    /// Exact, for any two rows that are no longer than round() makes them. `count` includes their padding.
    int32_t (*dot)(const int16_t* a, const int16_t* b, int64_t count);
    /// The same with each of `others`. That loads `a` only once.
    Four<int32_t> (*dots)(const int16_t* a, const Four<const int16_t*>& others, int64_t count);
    /// Adds a multiple of the row to the sums.
    void (*add)(double weight, const int16_t* row, std::span<double> sums);
};

/// One query and one tree.
struct WalkJob {
    const tree::Measure& measure;
    const tree::WideTree& tree;
    const double* point;
    /// As in ScanRequest.
    Neighbor limit;
    const Admission& admission;
    int64_t query;
    /// Sorted, before and after.
    std::span<Neighbor> list;
};

/// The same, for every row within a radius.
struct GatherJob {
    const tree::Gathering& gathering;
    const tree::WideTree& tree;
    const double* point;
    int query;
    tree::Trail& trail;
    unsigned steps;
};

struct Kernels {
    /// In lower case: "avx2".
    std::string name;
    int64_t panel_rows;

    /// Whether the row is valid. Under cosine it also sets `factors`.
    bool (*inspect)(Metric metric, RowsView rows, int64_t index, UnitFactors& factors);
    /// What load_point() gives, padded.
    void (*load)(const Points& points, int64_t index, double* out);
    /// Replaces padded values p by (p − centre) · scale.
    void (*to_frame)(std::span<double> values, const double* centre, double scale);
    /// The keys of distance.hpp, bit for bit.
    void (*keys)(const Points& queries, int64_t query, const Points& train, std::span<const int32_t> rows,
                 double* keys);
    /// For float32 on both sides and a Euclidean metric. Moves to the front the rows whose keys may be at
    /// most `most_key`, and returns their number.
    int64_t (*screen)(const std::byte* query, RowsView train, std::span<int32_t> rows, double most_key);
    /// The words of a row under hamming, where nothing is rounded.
    void (*split_bits)(std::span<const std::byte> row, uint32_t* words);

    /// Merges the tree's rows into the list, and returns the number whose keys it computed.
    int64_t (*walk)(const WalkJob& job);
    /// As tree::RangeWalker::advance().
    int64_t (*gather)(const GatherJob& job);

    /// These two are absent where there are no vectors.
    ShortKernels shorts;
    std::optional<Filter> byte_dot;
    Filter dot;
    Filter squared_difference;
    Filter absolute_difference;
    Filter largest_difference;
    Filter bit_count;
};

/// Those that this processor can run, fastest first. Never empty.
const std::vector<Kernels>& supported_kernels();

}  // namespace knn::cpu
