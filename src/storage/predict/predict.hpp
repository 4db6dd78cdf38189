#pragma once

// Predictions from a result's lists; docs/results.md describes the file. Labels and lists are each read once,
// and only the distinct classes must fit in memory. The writer and its helpers all make these calls. Bad
// input throws InputError.

#include "core/units.hpp"
#include "storage/export/destination.hpp"
#include "storage/export/ids.hpp"
#include "storage/export/watched_labels.hpp"
#include "storage/result/result_reader.hpp"

namespace knn {

inline constexpr int64_t max_classes = int64_t{1} << 20;

struct PredictOptions {
    /// The neighbours that count, from the nearest on. Empty for all.
    std::optional<int64_t> k;
    bool weigh_by_distance = false;
    /// Labels or targets that take more go through a temporary file beside the output.
    int64_t store_bytes = 256 * mebibyte;
    /// Empty for HDF5.
    std::optional<TableFormat> table;
    /// What a table calls the queries.
    Ids queries;
};

/// The refusals that need no labels to be opened.
void check_prediction(const ResultReader& result, const PredictOptions& options);

/// `labels` has a row for each row of the whole training table. Returns the number of classes.
int64_t classify(const ResultReader& result, const WatchedLabels& labels, const PredictOptions& options,
                 const Destination& destination);

void regress(const ResultReader& result, const WatchedLabels& targets, const PredictOptions& options,
             const Destination& destination);

}  // namespace knn
