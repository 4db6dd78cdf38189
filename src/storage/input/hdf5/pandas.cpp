// The part of tables.hpp that knows pandas' two formats. Both keep the columns of one type together, as a
// block.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/pickle.hpp"
#include "storage/input/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

using Names = std::vector<std::string>;

InputError unreadable_names(const Checker& check) {
    return InputError(
        fmt::format("{} is a pandas frame whose column names are not plain strings or numbers, or do not "
                    "fit its blocks. "
                    "Save it after frame.columns = frame.columns.map(str).",
                    check.subject()));
}

/// A heading of several levels is called by them all: "nose.x". pandas pads a short one with empty levels.
void add_level(std::string& name, const std::string& level) {
    name += name.empty() || level.empty() ? level : '.' + level;
}

/// The names in a pickled list. With `in_axes`, the pickle is [(axis, list)].
Names pickled_names(const std::string& bytes, bool in_axes, const Checker& check) {
    using enum Pickle::Value::Kind;
    const std::optional<Pickle> pickle = unpickle(bytes);
    if (!pickle) throw unreadable_names(check);
    const auto items = [&](size_t place, size_t least) -> const std::vector<size_t>& {
        const Pickle::Value& value = pickle->values[place];
        if (value.kind != sequence || value.items.size() < least) throw unreadable_names(check);
        return value.items;
    };
    Names names;
    for (const size_t place : items(in_axes ? items(items(pickle->whole, 1)[0], 2)[1] : pickle->whole, 0)) {
        std::string& name = names.emplace_back();
        for (const size_t level :
             pickle->values[place].kind == sequence ? items(place, 0) : std::vector{place}) {
            const Pickle::Value& value = pickle->values[level];
            if (value.kind != text && value.kind != number) throw unreadable_names(check);
            add_level(name, value.text);
        }
    }
    return names;
}

std::vector<double> stored_reals(hid_t group, const std::string& name, const Checker& check) {
    const Handle dataset = open_dataset(group, name);
    const Outline outline = dataset.valid() ? outline_of(dataset.id(), check) : Outline{};
    if (outline.is_placeholder) return {};
    if (outline.rank != 1 || outline.rows > max_columns || !outline.number) throw unreadable_names(check);
    std::vector<double> numbers(outline.rows);
    check(H5Dread(dataset.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()));
    return numbers;
}

Names stored_level(hid_t group, const std::string& name, const Checker& check) {
    const Handle dataset = open_dataset(group, name);
    const Outline outline = dataset.valid() ? outline_of(dataset.id(), check) : Outline{};
    if (outline.has_text && outline.rank == 1 && outline.rows <= max_columns)
        return read_strings(dataset.id(), "", {0, outline.rows}, check);
    Names names;
    for (const double number : stored_reals(group, name, check)) names.push_back(fmt::format("{}", number));
    return names;
}

/// Several levels are each stored as their distinct names, and a code for every column.
Names stored_names(hid_t group, const std::string& name, const Checker& check) {
    if (text_attribute(group, name + "_variety", check) != "multi") return stored_level(group, name, check);
    Names names;
    for (int level = 0; open_dataset(group, fmt::format("{}_level{}", name, level)).valid(); ++level) {
        const Names distinct = stored_level(group, fmt::format("{}_level{}", name, level), check);
        const std::vector<double> codes = stored_reals(group, fmt::format("{}_label{}", name, level), check);
        names.resize(codes.size());
        for (size_t i = 0; i < codes.size(); ++i) {
            if (!(codes[i] >= 0 && codes[i] < static_cast<double>(distinct.size())))
                throw unreadable_names(check);
            add_level(names[i], distinct[static_cast<size_t>(codes[i])]);
        }
    }
    return names;
}

/// `block` describes them all; `width` is how many the file holds.
void add_block(TableColumn block, const Names& names, int64_t width, TableColumns& columns,
               const Checker& check) {
    if (block.heading.numeric && std::ssize(names) != width) throw unreadable_names(check);
    for (const std::string& name : names) {
        block.heading.name = name;
        columns.push_back(block);
        ++block.first;
    }
}

TableColumns in_order(const TableColumns& columns, const Names& order, const Checker& check) {
    std::multimap<std::string, const TableColumn*> unused;
    for (const TableColumn& column : columns) unused.emplace(column.heading.name, &column);
    TableColumns ordered;
    for (const std::string& name : order) {
        if (unused.count(name) != 1) throw unreadable_names(check);
        ordered.push_back(*unused.extract(name).mapped());
    }
    return ordered;
}

TableColumn fixed_block(hid_t group, const std::string& path, const std::string& name, const Checker& check) {
    TableColumn block = dataset_column(group, path, name, check);
    block.heading.width = 1;
    block.is_pickled =
        text_attribute(check.own(open_dataset(group, name).release()).id(), "PSEUDOATOM", check) == "object";
    return block;
}

TableColumns fixed_columns(hid_t group, const std::string& path, const Checker& check) {
    TableColumns columns;
    for (int index = 0;; ++index) {
        const std::string values = fmt::format("block{}_values", index);
        const Handle dataset = open_dataset(group, values);
        if (!dataset.valid()) break;
        const Outline outline = outline_of(dataset.id(), check);
        const Names names = stored_names(group, fmt::format("block{}_items", index), check);
        add_block(fixed_block(group, path, values, check), names,
                  outline.is_placeholder ? std::ssize(names) : outline.columns, columns, check);
    }
    return in_order(columns, stored_names(group, "axis0", check), check);
}

TableColumns table_columns(hid_t group, const std::string& path, const Checker& check) {
    const Handle table = check.own(open_dataset(group, "table").release());
    TableColumns columns;
    for (TableColumn block : record_columns(table.id(), child_path(path, "table"), check)) {
        if (block.field == "index") continue;
        const auto attribute = [&](const char* suffix) {
            return text_attribute(table.id(), block.field + suffix, check);
        };
        const std::string type = attribute("_dtype");
        if (attribute("_meta") == "category")
            block.categories = child_path(path, "meta/" + block.field + "/meta");
        if (type.starts_with("datetime") || type.starts_with("timedelta") || !block.categories.empty())
            block.heading.numeric = false;
        block.is_array = false;
        const int64_t width = std::exchange(block.heading.width, 1);
        add_block(block, pickled_names(attribute("_kind"), false, check), width, columns, check);
    }
    Names order = pickled_names(text_attribute(group, "non_index_axes", check), true, check);
    // The levels of a MultiIndex are stored as columns.
    if (text_attribute(group, "table_type", check).starts_with("appendable_multi")) {
        for (const std::string& level : pickled_names(text_attribute(group, "levels", check), false, check))
            std::erase(order, level);
    }
    return in_order(columns, order, check);
}

}  // namespace

bool is_frame(hid_t group, const Checker& check) {
    const std::string type = text_attribute(group, "pandas_type", check);
    return type == "frame" || type == "frame_table";
}

bool is_series(hid_t group, const Checker& check) {
    const std::string type = text_attribute(group, "pandas_type", check);
    return type == "series" || type == "series_table";
}

TableColumns frame_columns(hid_t group, const std::string& path, const Checker& check) {
    const std::string type = text_attribute(group, "pandas_type", check);
    if (type == "series") return {fixed_block(group, path, "values", check)};
    TableColumns columns = (type == "frame" ? fixed_columns : table_columns)(group, path, check);
    if (type == "series_table" && columns.size() != 1) throw unreadable_names(check);
    return columns;
}

std::vector<std::string> block_headings(hid_t file, const std::string& dataset, const Checker& check) {
    constexpr std::string_view suffix = "_values";
    const std::string block = leaf_name(dataset);
    if (!block.starts_with("block") || !block.ends_with(suffix)) return {};
    const Handle group = check.own(H5Oopen(file, parent_path(dataset).c_str(), H5P_DEFAULT));
    if (!is_frame(group.id(), check)) return {};
    try {
        return stored_names(group.id(), block.substr(0, block.size() - suffix.size()) + "_items", check);
    } catch (const InputError&) {
        return {};  // Naming a block is the way to search such a frame.
    }
}

}  // namespace knn::hdf5
