// The part of format.hpp that reads labels: strings, and AnnData's categorical and nullable columns.

#include <fmt/format.h>

#include <algorithm>

#include "io/hdf5/array.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/format.hpp"
#include "io/hdf5/storage.hpp"
#include "io/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

InputError missing_label(const ShardName& name, int64_t row) {
    return InputError(fmt::format(
        "row {} of {} has no value. Give it one, or leave the row out of the search.", row, name.text()));
}

/// `column` is the dataset's only one, or one value of a field.
LabelShard text_labels(hid_t file, const ShardName& name, const TableColumn& column) {
    const ShardName stored{name.path, column.dataset};
    const Checker check(stored.text());
    const Handle dataset = check.own(open_dataset(file, stored.dataset).release());
    const Outline outline = outline_of(dataset.id(), check);
    const Box extent = dataset_extent(dataset.id(), check);
    StoredArray array{.name = stored};
    check_storage({dataset.id(), check, extent, true, extent.front(), 0}, {}, array);

    LabelShard labels{.name = name,
                      .rows = outline.rows,
                      .columns = outline.columns,
                      .one_dimensional = outline.rank == 1,
                      .kind = ValueKind::text,
                      .files = {name.path}};
    for (const Origin& origin : array.origins) labels.files.push_back(origin.path);
    labels.read = [stored, column](RowRange rows) {
        const Lock lock;
        const Checker read_check(stored.text());
        const Handle opened =
            read_check.own(open_dataset(open_file(stored.path).id(), stored.dataset).release());
        std::vector<std::string> all = read_strings(opened.id(), column.field, rows, read_check);
        if (column.field.empty()) return LabelValues{.texts = std::move(all)};
        LabelValues values;
        for (size_t at = column.first; at < all.size(); at += all.size() / rows.size())
            values.texts.push_back(std::move(all[at]));
        return values;
    };
    return labels;
}

void check_integers(const LabelShard& part, const ShardName& name) {
    if (part.kind == ValueKind::integer && part.one_dimensional) return;
    throw InputError(fmt::format("{} is malformed: {} is not a list of integers. Write it again.",
                                 name.text(), part.name.dataset));
}

LabelShard categorical(const ShardName& name, LabelShard codes, const LabelShard& categories) {
    check_integers(codes, name);
    LabelShard labels = codes;
    labels.name = name;
    labels.kind = categories.kind;
    labels.read = [name, read = std::move(codes.read), count = categories.rows,
                   known = categories.rows > 0 ? categories.read({0, categories.rows})
                                               : LabelValues{}](RowRange rows) {
        LabelValues values;
        int64_t row = rows.begin;
        for (const int64_t code : read(rows).integers) {
            if (code < 0 || code >= count) throw missing_label(name, row);
            if (!known.texts.empty()) values.texts.push_back(known.texts.at(code));
            if (!known.integers.empty()) values.integers.push_back(known.integers.at(code));
            if (!known.reals.empty()) values.reals.push_back(known.reals.at(code));
            ++row;
        }
        return values;
    };
    return labels;
}

LabelShard nullable(const ShardName& name, LabelShard values, const LabelShard& mask) {
    check_integers(mask, name);
    if (mask.rows != values.rows)
        throw InputError(
            fmt::format("{} is malformed: its mask has another length. Write it again.", name.text()));
    values.name = name;
    values.read = [name, read = values.read, read_mask = mask.read](RowRange rows) {
        const std::vector<int64_t> absent = read_mask(rows).integers;
        const auto found = std::ranges::find(absent, 1);
        if (found != absent.end()) throw missing_label(name, rows.begin + (found - absent.begin()));
        return read(rows);
    };
    return values;
}

/// Where AnnData before 0.8 keeps the categories of a column of codes. Empty if it has none.
std::string old_categories(hid_t file, const std::string& column) {
    const std::string table = parent_path(column);
    for (const std::string& path : {child_path(table, "__categories/" + leaf_name(column)),
                                    table == "obs" ? "uns/" + leaf_name(column) + "_categories" : ""}) {
        if (!path.empty() && open_dataset(file, path).valid()) return path;
    }
    return "";
}

/// Categories may be nullable; nothing nests deeper.
LabelShard labels_at(hid_t file, const ShardName& name, int depth) {
    using enum Target::Kind;
    const Checker check(name.text());
    const auto part = [&](const std::string& path) { return labels_at(file, {name.path, path}, depth + 1); };
    const Target target = find_target(file, name);
    if (target.kind == group && depth < 2) {
        const std::string type = text_attribute(target.object.id(), "encoding-type", check);
        if (type == "categorical")
            return categorical(name, part(name.dataset + "/codes"), part(name.dataset + "/categories"));
        if (type.starts_with("nullable"))
            return nullable(name, part(name.dataset + "/values"), part(name.dataset + "/mask"));
    }
    if (target.kind == group || target.kind == records ||
        (target.kind == missing && (depth > 0 || !lacks_group(file, name.dataset)))) {
        throw no_such_labels(name);
    }
    if (target.kind == member && target.columns.front().is_text &&
        target.columns.front().heading.width == 1) {
        return text_labels(file, name, target.columns.front());
    }
    if (target.kind == dataset) {
        const Outline outline = outline_of(target.object.id(), check);
        TableColumn whole;
        whole.dataset = name.dataset;
        if (outline.has_text && (outline.rank == 1 || outline.rank == 2))
            return text_labels(file, name, whole);
    }
    LabelShard labels = stored_labels(format().probe(name, {}));
    const std::string categories =
        depth == 0 && labels.kind == ValueKind::integer ? old_categories(file, name.dataset) : "";
    return categories.empty() ? labels : categorical(name, std::move(labels), part(categories));
}

}  // namespace

LabelShard open_labels(const ShardName& name) {
    const Lock lock;
    return labels_at(open_file(name.path).id(), name, 0);
}

}  // namespace knn::hdf5
