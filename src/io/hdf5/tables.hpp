#pragma once

// Tables of named columns: datasets of records, groups, and pandas frames. The lock must be held.

#include <string>
#include <vector>

#include "io/columns.hpp"
#include "io/hdf5/library.hpp"
#include "io/shard.hpp"

namespace knn::hdf5 {

struct TableColumn {
    Heading heading;
    std::string dataset;
    std::string field;  ///< of the dataset's records, if it has them
    int64_t first = 0;  ///< among the field's values, or the dataset's columns
    bool is_text = false;
    bool is_array = false;
};

using TableColumns = std::vector<TableColumn>;

/// What a DATASET names.
struct Target {
    enum class Kind { missing, dataset, group, records, frame, member };

    Kind kind = Kind::missing;
    Handle object;
    TableColumns columns;  ///< of the last three kinds; a member is one column of records or of a frame
};

Target find_target(hid_t file, const ShardName& name);

std::string child_path(const std::string& group, const std::string& name);
/// "/" for a name without a slash.
std::string parent_path(const std::string& path);
std::string leaf_name(const std::string& path);

bool is_sparse(hid_t group, const Checker& check);
bool is_frame(hid_t group, const Checker& check);

TableColumns record_columns(hid_t dataset, const std::string& path, const Checker& check);
TableColumns group_columns(hid_t group, const std::string& path, const Checker& check);
/// In the frame's own order, and without its index.
TableColumns frame_columns(hid_t group, const std::string& path, const Checker& check);

std::vector<Heading> headings_of(const TableColumns& columns);

/// The shard of the columns that the options choose.
Shard table_shard(hid_t file, const ShardName& name, const TableColumns& columns, const ReadOptions& options);

}  // namespace knn::hdf5
