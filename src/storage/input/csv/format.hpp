#pragma once

// CSV and TSV as a format of shards. Probing parses the whole file; reading parses again the blocks that it
// needs.

#include "storage/input/array_reader.hpp"
#include "storage/input/format.hpp"

namespace knn::csv {

const Format& format();

std::unique_ptr<ArrayReader> open_reader(const StoredArray& array);
ReaderMemory reader_memory(const StoredArray& array);

}  // namespace knn::csv
