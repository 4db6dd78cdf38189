#include "storage/input/hdf5/tables.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/netcdf.hpp"
#include "storage/shard/assemble.hpp"

namespace knn::hdf5 {
namespace {

Target open_target(hid_t file, const std::string& path, const Checker& check) {
    using enum Target::Kind;
    Target target{missing, Handle(H5Oopen(file, path.c_str(), H5P_DEFAULT)), {}, path};
    if (!target.object.valid()) return target;
    const hid_t object = target.object.id();
    if (H5Iget_type(object) == H5I_GROUP) {
        target.kind = is_series(object, check) ? member : is_frame(object, check) ? frame : group;
        if (target.kind != group) {
            target.columns = frame_columns(object, path, check);
        } else if (is_anndata_frame(object, check)) {
            target.kind = frame;
            target.columns = anndata_frame_columns(object, path, check);
        }
    } else if (H5Iget_type(object) == H5I_DATASET) {
        if (is_bare_dimension(object, check)) {
            const std::string renamed = std::string(renamed_variable_prefix) + leaf_name(path);
            return open_target(file, child_path(parent_path(path), renamed), check);
        }
        target.kind = outline_of(object, check).has_records ? records : dataset;
        if (target.kind == records) target.columns = record_columns(object, path, check);
    }
    return target;
}

/// Takes the masks out of the columns, and gives each to its own.
TableColumns with_masks(TableColumns columns) {
    const std::vector<std::optional<size_t>> masks = find_masks(headings_of(columns));
    std::vector<bool> is_mask(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
        if (!masks[i]) continue;
        columns[i].mask_dataset = columns[*masks[i]].dataset;
        columns[i].mask_field = columns[*masks[i]].field;
        is_mask[*masks[i]] = true;
    }
    TableColumns shown;
    for (size_t i = 0; i < columns.size(); ++i) {
        if (!is_mask[i]) shown.push_back(std::move(columns[i]));
    }
    return shown;
}

/// Whether the name is that of a column of a pandas frame, which comes before the frame's own datasets.
bool names_frame_column(hid_t file, const std::string& path, const Checker& check) {
    const std::string parent = parent_path(path);
    const Handle group(H5Oopen(file, parent.c_str(), H5P_DEFAULT));
    if (!group.valid() || text_attribute(group.id(), "pandas_type", check) != "frame_table") return false;
    try {
        return std::ranges::count(names_of(headings_of(frame_columns(group.id(), parent, check))),
                                  leaf_name(path)) > 0;
    } catch (const InputError&) {
        return false;  // Its datasets can still be searched.
    }
}

}  // namespace

Target find_target(hid_t file, const ShardName& name) {
    const Checker check(name.text());
    Target target = open_target(file, name.dataset, check);
    if (target.kind != Target::Kind::missing && !names_frame_column(file, name.dataset, check)) return target;
    // What is there but cannot be opened is no column either.
    if (!target.object.valid() && H5Lexists(file, target.path.c_str(), H5P_DEFAULT) > 0) return target;
    const std::string parent = parent_path(name.dataset);
    target = open_target(file, parent, check);
    if (target.columns.empty()) return {Target::Kind::missing, Handle()};
    const size_t index = find_heading(headings_of(target.columns), leaf_name(name.dataset),
                                      ShardName{name.path, parent}.text());
    return {Target::Kind::member, std::move(target.object), {target.columns[index]}, target.path};
}

std::string child_path(const std::string& group, const std::string& name) {
    return group == "/" ? name : group + '/' + name;
}

std::string parent_path(const std::string& path) {
    const size_t slash = path.rfind('/');
    return slash == std::string::npos || slash == 0 ? "/" : path.substr(0, slash);
}

std::string leaf_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

bool is_sparse(hid_t group, const Checker& check) {
    const auto has = [&](const char* name) { return H5Lexists(group, name, H5P_DEFAULT) > 0; };
    return has_attribute(group, "MATLAB_sparse") ||
           text_attribute(group, "encoding-type", check).ends_with("_matrix") ||
           (has("data") && has("indices") && has("indptr"));
}

TableColumns record_columns(hid_t dataset, const std::string& path, const Checker& check) {
    TableColumns columns;
    for (const Member& member : members_of(dataset, check)) {
        columns.push_back({{member.name, member.count, member.number.has_value()},
                           path,
                           member.name,
                           0,
                           member.is_text,
                           member.is_array});
    }
    return with_masks(std::move(columns));
}

TableColumn dataset_column(hid_t group, const std::string& path, const std::string& name,
                           const Checker& check) {
    const Handle dataset = open_dataset(group, name);
    const Outline outline = dataset.valid() ? outline_of(dataset.id(), check) : Outline{};
    const bool is_numeric = outline.number && (outline.rank == 1 || outline.rank == 2);
    return {.heading = {variable_name(name), outline.is_placeholder ? 1 : outline.columns, is_numeric},
            .dataset = child_path(path, name),
            .is_text = outline.has_text && outline.rank == 1};
}

TableColumns group_columns(hid_t group, const std::string& path, const Checker& check) {
    std::vector<std::string> names;
    check(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_link_name, &names));
    TableColumns columns;
    for (const std::string& name : names) {
        const Handle dataset = open_dataset(group, name);
        if (dataset.valid() && is_bare_dimension(dataset.id(), check)) continue;
        columns.push_back(dataset_column(group, path, name, check));
    }
    return with_masks(std::move(columns));
}

std::vector<Heading> headings_of(const TableColumns& columns) {
    std::vector<Heading> headings;
    for (const TableColumn& column : columns) headings.push_back(column.heading);
    return headings;
}

Shard table_shard(hid_t file, const ShardName& name, const TableColumns& columns,
                  const ReadOptions& options) {
    check_upright(name, options);
    const std::vector<Pick> picks = choose_columns(headings_of(columns), options.columns, name.text());
    std::map<std::string, std::vector<std::string>> fields;  // by dataset
    const auto want = [&](const std::string& dataset, const std::string& field) {
        if (!field.empty() && std::ranges::count(fields[dataset], field) == 0)
            fields[dataset].push_back(field);
    };
    for (const Pick& pick : picks) {
        const TableColumn& column = columns[pick.heading];
        want(column.dataset, column.field);
        want(column.mask_dataset, column.mask_field);
    }

    Shard shard{.name = name};
    std::map<std::string, size_t> arrays;
    const auto add = [&](const auto& how, const std::string& path, const std::string& field,
                         RowRange values) {
        const std::vector<std::string>& own = fields[path];
        const auto [entry, is_new] = arrays.try_emplace(path, shard.arrays.size());
        if (is_new) {
            const ShardName part{name.path, path};
            const Handle dataset = Checker(part.text()).own(open_dataset(file, path).release());
            shard.arrays.push_back(open_array(dataset.id(), part, own, false, options));
        }
        how(shard, entry->second, std::ranges::find(own, field) - own.begin(), values);
    };
    for (const Pick& pick : picks) {
        const TableColumn& column = columns[pick.heading];
        const RowRange values{column.first + pick.values.begin, column.first + pick.values.end};
        add(add_columns, column.dataset, column.field, values);
        if (!column.mask_dataset.empty()) add(add_mask, column.mask_dataset, column.mask_field, values);
    }
    complete(shard);
    return shard;
}

}  // namespace knn::hdf5
