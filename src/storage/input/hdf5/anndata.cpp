// The part of tables.hpp that knows AnnData's frames and sparse matrices, and the names of its cells and
// genes.

#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/hdf5/tables.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/sparse.hpp"

namespace knn::hdf5 {
namespace {

/// The frame that describes a matrix's stored columns, or its rows. Empty for any other dataset.
std::string axis_frame(const std::string& dataset, bool of_rows) {
    const std::string parent = parent_path(dataset);
    const bool is_raw = dataset == "raw/X" || dataset == "raw.X";
    if (of_rows && (parent == "obsm" || parent_path(parent) == "obsm")) return "obs";
    if (!is_raw && dataset != "X" && parent != "layers") return "";
    return of_rows ? "obs" : is_raw ? dataset.substr(0, 4) + "var" : "var";
}

std::optional<ShardName> axis_names(hid_t file, const ShardName& name, bool of_rows) {
    const Checker check(name.text());
    const std::string path = axis_frame(name.dataset, of_rows);
    const Handle frame(path.empty() ? -1 : H5Oopen(file, path.c_str(), H5P_DEFAULT));
    if (!frame.valid()) return std::nullopt;
    std::string index = text_attribute(frame.id(), "_index", check);
    // Before AnnData 0.7, a frame is a dataset of records.
    if (H5Iget_type(frame.id()) == H5I_DATASET && outline_of(frame.id(), check).has_records) {
        for (const Member& member : members_of(frame.id(), check)) {
            if (index.empty() && member.is_text) index = member.name;
        }
    }
    if (index.empty()) return std::nullopt;
    return ShardName{name.path, child_path(path, index)};
}

}  // namespace

bool is_anndata_frame(hid_t group, const Checker& check) {
    return text_attribute(group, "encoding-type", check) == "dataframe";
}

TableColumns anndata_frame_columns(hid_t group, const std::string& path, const Checker& check) {
    TableColumns columns;
    for (const std::string& name : texts_attribute(group, "column-order", check)) {
        TableColumn column = dataset_column(group, path, name, check);
        const Handle object(H5Oopen(group, name.c_str(), H5P_DEFAULT));
        if (object.valid() && text_attribute(object.id(), "encoding-type", check).starts_with("nullable")) {
            const TableColumn mask = dataset_column(object.id(), column.dataset, "mask", check);
            column = dataset_column(object.id(), column.dataset, "values", check);
            column.heading = {name, 1,
                              column.heading.numeric && mask.heading.numeric && mask.heading.width == 1};
            column.mask_dataset = mask.dataset;
        }
        // Before AnnData 0.8, a categorical is a dataset of codes.
        if (object.valid() && has_attribute(object.id(), "categories")) column.heading.numeric = false;
        columns.push_back(std::move(column));
    }
    return columns;
}

std::vector<int64_t> sparse_shape(hid_t group, const Checker& check) {
    std::vector<int64_t> shape;
    for (const double size :
         number_attribute(group, has_attribute(group, "shape") ? "shape" : "h5sparse_shape", check))
        shape.push_back(size >= 0 && size < 0x1p53 ? static_cast<int64_t>(size) : -1);
    return shape;
}

Shard sparse_shard(hid_t group, const ShardName& name, const ReadOptions& options) {
    const Checker check(name.text());
    std::string kind = text_attribute(group, "encoding-type", check);
    // Before AnnData 0.7.
    if (kind.empty()) kind = text_attribute(group, "h5sparse_format", check) + "_matrix";
    if (kind != "csr_matrix" && kind != "csc_matrix") throw sparse_matrix(name);
    const auto column = [&](const char* part) {
        const ShardName part_name{name.path, child_path(name.dataset, part)};
        const Handle dataset = Checker(part_name.text()).own(open_dataset(group, part).release());
        const Outline outline = outline_of(dataset.id(), check);
        if (outline.rank != 1 || !outline.number) throw sparse_matrix(name);
        return open_array(dataset.id(), part_name, {}, false, options);
    };
    SparseParts parts{column("data"), column("indices"), column("indptr"), sparse_shape(group, check),
                      kind == "csc_matrix"};
    return matrix_shard(sparse_array(name, std::move(parts), options.transposed), options.columns);
}

std::optional<ShardName> point_names(hid_t file, const ShardName& name, bool transposed) {
    return axis_names(file, name, !transposed);
}

std::optional<LabelShard> variable_names(hid_t file, const ShardName& name, bool transposed) {
    const std::optional<ShardName> place = axis_names(file, name, transposed);
    if (!place) return std::nullopt;
    LabelShard names = open_labels(*place);
    if (names.kind != ValueKind::text || names.columns != 1) return std::nullopt;
    return names;
}

}  // namespace knn::hdf5
