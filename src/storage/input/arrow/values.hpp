#pragma once

// Takes values out of Arrow's arrays, of which only the sizes have been validated. Bad input throws
// InputError.

#include <arrow/array.h>

#include "storage/arrow/column.hpp"

namespace knn::arrow_input {

/// Of the list in this row; 0 if it is null.
int64_t list_length(const arrow::Array& lists, int64_t row);

/// Fills in values.rows of the file, from the array of a batch that starts at `first_row`.
void take_values(const arrow::Array& array, int64_t first_row, const columnar::Column& column,
                 const std::string& path, columnar::Values& values);

}  // namespace knn::arrow_input
