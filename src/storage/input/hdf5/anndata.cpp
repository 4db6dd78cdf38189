// The part of tables.hpp that knows AnnData's frames, and the names of its genes.

#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

/// The frame that describes a matrix's stored columns, or its rows. Empty for any other dataset.
std::string axis_frame(const std::string& dataset, bool of_rows) {
    const std::string parent = parent_path(dataset);
    const bool is_raw = dataset == "raw/X" || dataset == "raw.X";
    if (!is_raw && dataset != "X" && parent != "layers") return "";
    return of_rows ? "obs" : is_raw ? dataset.substr(0, 4) + "var" : "var";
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

std::optional<LabelShard> variable_names(hid_t file, const ShardName& name, bool transposed) {
    const Checker check(name.text());
    const std::string path = axis_frame(name.dataset, transposed);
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
    LabelShard names = open_labels({name.path, child_path(path, index)});
    if (names.kind != ValueKind::text || names.columns != 1) return std::nullopt;
    return names;
}

}  // namespace knn::hdf5
