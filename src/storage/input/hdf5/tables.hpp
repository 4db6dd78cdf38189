#pragma once

// Tables of named columns: datasets of records, groups, and the frames of pandas and AnnData. The lock must
// be held.

#include <string>
#include <vector>

#include "storage/hdf5/library.hpp"
#include "storage/shard/columns.hpp"
#include "storage/shard/label_shard.hpp"
#include "storage/shard/shard.hpp"

namespace knn::hdf5 {

struct TableColumn {
    Heading heading;
    std::string dataset;
    std::string field;  ///< of the dataset's records, if it has them
    int64_t first = 0;  ///< among the field's values, or the dataset's columns
    bool is_text = false;
    bool is_array = false;
    /// Where its mask is, if it has one.
    std::string mask_dataset;
    std::string mask_field;

    // Of pandas' columns that are not numeric.
    std::string categories;  ///< the series that its codes stand for
    bool is_pickled = false;
};

using TableColumns = std::vector<TableColumn>;

/// What a DATASET names.
struct Target {
    enum class Kind { missing, dataset, group, records, frame, member };

    Kind kind = Kind::missing;
    Handle object;
    TableColumns
        columns;  ///< of the last three kinds; a member is one column of records or of a frame, or a series
    std::string path;  ///< of the object, which netCDF may have renamed
};

Target find_target(hid_t file, const ShardName& name);

std::string child_path(const std::string& group, const std::string& name);
/// "/" for a name without a slash.
std::string parent_path(const std::string& path);
std::string leaf_name(const std::string& path);

bool is_sparse(hid_t group, const Checker& check);
/// As AnnData records it; empty otherwise.
std::vector<int64_t> sparse_shape(hid_t group, const Checker& check);
/// Throws InputError unless it is AnnData's.
Shard sparse_shard(hid_t group, const ShardName& name, const ReadOptions& options);
/// Of pandas.
bool is_frame(hid_t group, const Checker& check);
bool is_series(hid_t group, const Checker& check);
bool is_anndata_frame(hid_t group, const Checker& check);

TableColumns record_columns(hid_t dataset, const std::string& path, const Checker& check);
TableColumns group_columns(hid_t group, const std::string& path, const Checker& check);
/// In the frame's own order, and without its index. A series has one column.
TableColumns frame_columns(hid_t group, const std::string& path, const Checker& check);
TableColumns anndata_frame_columns(hid_t group, const std::string& path, const Checker& check);
/// The column that a dataset of a group gives. It is not numeric if there is no such dataset.
TableColumn dataset_column(hid_t group, const std::string& path, const std::string& name,
                           const Checker& check);

/// The names of the columns of a block of a pandas frame in fixed format. None for any other dataset.
std::vector<std::string> block_headings(hid_t file, const std::string& dataset, const Checker& check);

/// What AnnData calls the columns of a matrix: its genes, or its cells if it is transposed. Empty for any
/// other dataset.
std::optional<LabelShard> variable_names(hid_t file, const ShardName& name, bool transposed);

/// Likewise, where the names of the points of a matrix are, or of an array or frame in `obsm`.
std::optional<ShardName> point_names(hid_t file, const ShardName& name, bool transposed);

std::vector<Heading> headings_of(const TableColumns& columns);

/// The shard of the columns that the options choose.
Shard table_shard(hid_t file, const ShardName& name, const TableColumns& columns, const ReadOptions& options);

}  // namespace knn::hdf5
