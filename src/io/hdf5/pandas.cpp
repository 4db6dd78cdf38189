// The part of tables.hpp that knows pandas' two formats. Both keep the columns of one type together, as a
// block.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "core/error.hpp"
#include "io/hdf5/array.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

using Names = std::vector<std::string>;

InputError unreadable_names(const Checker& check) {
    return InputError(
        fmt::format("{} is a pandas frame whose column names are not plain strings or integers, or do not "
                    "fit its blocks. "
                    "Save it after frame.columns = frame.columns.map(str).",
                    check.subject()));
}

/// Python's raw-unicode-escape: Latin-1, with \uXXXX and \UXXXXXXXX.
std::string unescape(std::string_view line) {
    std::string text;
    for (size_t i = 0; i < line.size(); ++i) {
        uint32_t code = static_cast<uint8_t>(line[i]);
        const std::string_view rest = line.substr(i);
        const size_t digits = rest.starts_with("\\u") ? 4 : rest.starts_with("\\U") ? 8 : 0;
        if (digits > 0 && rest.size() >= 2 + digits) {
            std::from_chars(rest.data() + 2, rest.data() + 2 + digits, code, 16);
            i += 1 + digits;
        }
        append_utf8(text, code);
    }
    return text;
}

/// The strings and integers of a pickle of protocol 0, which holds nothing else but lists and tuples.
Names pickled_names(const std::string& pickle, const Checker& check) {
    Names names;
    std::istringstream stream(pickle);
    std::string line;
    for (char operation = 0; stream.get(operation);) {
        if (std::string_view("(lta.").find(operation) != std::string_view::npos) continue;
        std::getline(stream, line);
        if (operation == 'V') {
            names.push_back(unescape(line));
        } else if (operation == 'S' && line.size() >= 2) {
            names.push_back(line.substr(1, line.size() - 2));
        } else if (operation == 'I' || operation == 'L') {
            names.push_back(line.substr(0, line.find('L')));
        } else if (operation != 'p') {
            throw unreadable_names(check);
        }
    }
    return names;
}

Names stored_names(hid_t group, const std::string& name, const Checker& check) {
    const Handle dataset = open_dataset(group, name);
    if (!dataset.valid()) throw unreadable_names(check);
    const Outline outline = outline_of(dataset.id(), check);
    if (outline.is_placeholder) return {};
    if (outline.rank != 1 || outline.rows > max_columns) throw unreadable_names(check);
    if (outline.has_text) return read_strings(dataset.id(), "", {0, outline.rows}, check);
    if (!outline.number) throw unreadable_names(check);
    std::vector<double> numbers(outline.rows);
    check(H5Dread(dataset.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()));
    Names names;
    for (const double number : numbers) names.push_back(fmt::format("{}", number));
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

TableColumns fixed_columns(hid_t group, const std::string& path, const Checker& check) {
    TableColumns columns;
    for (int index = 0;; ++index) {
        const std::string values = fmt::format("block{}_values", index);
        const Handle dataset = open_dataset(group, values);
        if (!dataset.valid()) break;
        const Outline outline = outline_of(dataset.id(), check);
        const Names names = stored_names(group, fmt::format("block{}_items", index), check);
        TableColumn block;
        block.heading.numeric = outline.number && outline.rank <= 2;
        block.dataset = child_path(path, values);
        add_block(block, names, outline.is_placeholder ? std::ssize(names) : outline.columns, columns, check);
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
        if (type.starts_with("datetime") || type.starts_with("timedelta") ||
            attribute("_meta") == "category") {
            block.heading.numeric = false;
        }
        block.is_array = false;
        const int64_t width = std::exchange(block.heading.width, 1);
        add_block(block, pickled_names(attribute("_kind"), check), width, columns, check);
    }
    // The attribute is [(axis, [name, ...])].
    Names order = pickled_names(text_attribute(group, "non_index_axes", check), check);
    if (order.empty()) throw unreadable_names(check);
    order.erase(order.begin());
    // The levels of a MultiIndex are stored as columns.
    if (text_attribute(group, "table_type", check) == "appendable_multiframe") {
        for (const std::string& level : pickled_names(text_attribute(group, "levels", check), check))
            std::erase(order, level);
    }
    return in_order(columns, order, check);
}

}  // namespace

bool is_frame(hid_t group, const Checker& check) {
    const std::string type = text_attribute(group, "pandas_type", check);
    return type == "frame" || type == "frame_table";
}

TableColumns frame_columns(hid_t group, const std::string& path, const Checker& check) {
    return (text_attribute(group, "pandas_type", check) == "frame" ? fixed_columns : table_columns)(
        group, path, check);
}

}  // namespace knn::hdf5
