#pragma once

// How a format makes a shard of its arrays. Bad input throws InputError.

#include "storage/file/file.hpp"
#include "storage/shard/shard.hpp"

namespace knn {

/// An array of numbers that lies in one file. Its shape is that of the stored rows and their cells. The
/// caller adds its layout, and its raw place or payload.
StoredArray file_array(const ShardName& name, const InputFile& file, int64_t rows, int64_t cells,
                       Scalar scalar, bool transposed);

/// Appends columns to the shard, from one of its arrays.
void add_columns(Shard& shard, size_t array, size_t field, RowRange values);

/// Says that these values are the mask of the columns that were added last.
void add_mask(Shard& shard, size_t array, size_t field, RowRange values);

/// After the last add_columns(): checks that the arrays have one length, and describes the whole.
void complete(Shard& shard);

/// The complete shard of one array whose columns have no names.
Shard matrix_shard(StoredArray array, const ColumnChoice& choice);

/// The columns of an array of records, as its own tools show them: without the masks (find_masks()).
std::vector<Field> shown_fields(const std::vector<Field>& fields);

/// The complete shard of an array of records. `named` is what the DATASET chooses among its fields, and the
/// options choose among that. Labels may be text.
Shard record_shard(StoredArray array, const ColumnChoice& named, const ReadOptions& options, bool for_labels);

/// What a DATASET chooses, in a format where it can only name columns.
ColumnChoice named_columns(const std::string& dataset, const std::vector<Field>& fields);

/// Refuses a DATASET for a file that is one array.
void check_no_dataset(const ShardName& name);

/// Refuses --transposed for a table of named columns.
void check_upright(const ShardName& name, const ReadOptions& options);

/// The scalar of a field's values, with _Unsigned applied.
Scalar value_scalar(const StoredArray& array, size_t field);

}  // namespace knn
