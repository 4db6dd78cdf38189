#pragma once

// A result in other tools' formats, which docs/results.md describes. Each function streams, runs on the
// writer and its helpers, and throws InputError for what its format cannot hold.

#include "storage/export/destination.hpp"
#include "storage/export/ids.hpp"
#include "storage/input/shard_source.hpp"
#include "storage/result/result_reader.hpp"

namespace knn {

std::vector<OutputColumn> table_columns(const ResultHeader& header, const ResultIds& ids);

void export_table(const ResultReader& result, const ResultIds& ids, TableFormat format,
                  const Destination& destination);

void export_big_ann(const ResultReader& result, const Destination& destination);

void export_ivecs(const ResultReader& result, const Destination& destination);

/// The refusals of export_anndata() that need no input to be opened.
void check_anndata(const ResultReader& result);

void export_anndata(const ResultReader& result, const Ids& names, const Destination& destination);

/// The refusals of export_ann_benchmarks() that need no input to be opened.
void check_ann_benchmarks(const ResultReader& result);

/// `train` and `queries` are the search's whole tables, and suit its question.
void export_ann_benchmarks(const ResultReader& result, const ShardSource& train, const ShardSource& queries,
                           int threads, const Destination& destination);

}  // namespace knn
