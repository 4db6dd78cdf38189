#pragma once

// HDF5 as a format of shards, with the conventions of netCDF-4, AnnData, MATLAB and pandas.

#include "storage/file/file.hpp"
#include "storage/input/array_reader.hpp"
#include "storage/input/format.hpp"

namespace knn::hdf5 {

/// At the start of the file, or after a user block.
bool has_signature(const InputFile& file);

/// Who wrote a file. We write results, and what predict and export make of them; one export has the points
/// too.
enum class Maker { other, us, us_with_points };
Maker maker_of(const std::string& path);

const Format& format();
std::vector<Candidate> find_candidates(const std::string& path);
LabelShard open_labels(const ShardName& name);

std::unique_ptr<ArrayReader> open_inflate_reader(const StoredArray& array);
ReaderMemory inflate_reader_memory(const StoredArray& array);

std::unique_ptr<ArrayReader> open_library_reader(const StoredArray& array);
ReaderMemory library_reader_memory(const StoredArray& array, bool verbatim);

}  // namespace knn::hdf5
