#pragma once

// Proves that a dataset's values are all there. HDF5 reads a missing virtual source, an absent storage chunk
// and the far side of a short file as fill values, and reports success. The lock must be held.

#include <string>
#include <vector>

#include "storage/hdf5/library.hpp"
#include "storage/input/hdf5/readers.hpp"

namespace knn::hdf5 {

struct Filter {
    H5Z_filter_t id;
    std::string name;
    unsigned first_parameter;
};

/// In the order in which they were applied. `creation` is a dataset's creation property list.
std::vector<Filter> filters_of(hid_t creation, const Checker& check);

/// "shuffle+gzip", or "none".
std::string describe(const std::vector<Filter>& filters);

/// Of a chunked dataset.
std::vector<int64_t> storage_chunk_shape(hid_t creation, const Checker& check);

/// The part of a dataset that an array needs: its own, or a virtual source at any depth.
struct Need {
    ShardName name;  ///< by which it was opened
    hid_t dataset;
    Checker check;  ///< names the dataset
    Box box;
    bool whole_box;
    RowRange serves;  ///< points of the array
    int depth;        ///< how many virtual datasets lie above
};

/// Throws InputError for what is missing. Adds to the array's origins, sets its `unwritten` and its
/// `omission`, and notes the sizes of its storage chunks.
void check_storage(const Need& need, const ReadOptions& options, StoredArray& array, Chunking& chunking);

/// check_storage() for the sources of a virtual dataset that lies in the file `path`.
void check_virtual(const Need& need, hid_t creation, const std::string& path, const ReadOptions& options,
                   StoredArray& array, Chunking& chunking);

/// Refuses the dataset, which "is `how`", unless the options allow it.
void report_unwritten(const Need& need, const std::string& how, const ReadOptions& options,
                      StoredArray& array);

}  // namespace knn::hdf5
