#include "io/hdf5/tables.hpp"

#include <algorithm>
#include <map>

#include "io/assemble.hpp"
#include "io/hdf5/array.hpp"
#include "io/hdf5/attributes.hpp"

namespace knn::hdf5 {
namespace {

Target open_target(hid_t file, const std::string& path, const Checker& check) {
    using enum Target::Kind;
    Target target{missing, Handle(H5Oopen(file, path.c_str(), H5P_DEFAULT))};
    if (!target.object.valid()) return target;
    const hid_t object = target.object.id();
    if (H5Iget_type(object) == H5I_GROUP) {
        target.kind = is_frame(object, check) ? frame : group;
        if (target.kind == frame) target.columns = frame_columns(object, path, check);
    } else if (H5Iget_type(object) == H5I_DATASET) {
        target.kind = outline_of(object, check).has_records ? records : dataset;
        if (target.kind == records) target.columns = record_columns(object, path, check);
    }
    return target;
}

}  // namespace

Target find_target(hid_t file, const ShardName& name) {
    const Checker check(name.text());
    Target target = open_target(file, name.dataset, check);
    if (target.kind != Target::Kind::missing) return target;
    const std::string parent = parent_path(name.dataset);
    target = open_target(file, parent, check);
    if (target.columns.empty()) return {Target::Kind::missing, Handle()};
    const size_t index = find_heading(headings_of(target.columns), leaf_name(name.dataset),
                                      ShardName{name.path, parent}.text());
    return {Target::Kind::member, std::move(target.object), {target.columns[index]}};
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
    return columns;
}

TableColumns group_columns(hid_t group, const std::string& path, const Checker& check) {
    std::vector<std::string> names;
    check(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_link_name, &names));
    TableColumns columns;
    for (const std::string& name : names) {
        const Handle dataset = open_dataset(group, name);
        const Outline outline = dataset.valid() ? outline_of(dataset.id(), check) : Outline{};
        const bool is_numeric = outline.number && (outline.rank == 1 || outline.rank == 2);
        columns.push_back(
            {{name, outline.is_placeholder ? 1 : outline.columns, is_numeric}, child_path(path, name)});
    }
    return columns;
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
    for (const Pick& pick : picks) {
        const TableColumn& column = columns[pick.heading];
        std::vector<std::string>& own = fields[column.dataset];
        if (!column.field.empty() && std::ranges::count(own, column.field) == 0) own.push_back(column.field);
    }

    Shard shard{.name = name};
    std::map<std::string, size_t> arrays;
    for (const Pick& pick : picks) {
        const TableColumn& column = columns[pick.heading];
        const std::vector<std::string>& own = fields[column.dataset];
        const auto [entry, is_new] = arrays.try_emplace(column.dataset, shard.arrays.size());
        if (is_new) {
            const ShardName part{name.path, column.dataset};
            const Handle dataset = Checker(part.text()).own(open_dataset(file, part.dataset).release());
            shard.arrays.push_back(open_array(dataset.id(), part, own, false, options));
        }
        add_columns(shard, entry->second, std::ranges::find(own, column.field) - own.begin(),
                    {column.first + pick.values.begin, column.first + pick.values.end});
    }
    complete(shard);
    return shard;
}

}  // namespace knn::hdf5
