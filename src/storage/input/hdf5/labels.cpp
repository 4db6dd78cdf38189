// The part of format.hpp that reads labels: strings, and the categorical, masked and pickled columns of
// AnnData, astropy and pandas.

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/hdf5/pickle.hpp"
#include "storage/input/hdf5/storage.hpp"
#include "storage/input/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

InputError unwritten_labels(const ShardName& name) {
    return InputError(fmt::format("{} is wholly or partly unwritten. Write all of it.", name.text()));
}

/// Proves that a dataset of text is all there, and lists the files that it is reached through.
Chunking text_storage(hid_t dataset, const ShardName& name, std::vector<std::string>& files) {
    const Checker check(name.text());
    const Box extent = dataset_extent(dataset, check);
    StoredArray array{.name = name};
    Chunking chunking;
    check_storage({name, dataset, check, extent, true, extent.at(0), 0}, {.allow_unwritten = true}, array,
                  chunking);
    if (array.unwritten) throw unwritten_labels(name);
    for (const Origin& origin : array.origins) files.push_back(origin.path);
    return chunking;
}

/// Labels have no option that allows unwritten data, so they need a message of their own.
LabelShard written_labels(Shard shard) {
    if (shard.unwritten) throw unwritten_labels(shard.name);
    return stored_labels(std::move(shard), open_reader);
}

/// Of the codes or the mask of a column, which lie in one value of a numeric field.
LabelShard field_numbers(hid_t file, const ShardName& name, const std::string& dataset,
                         const std::string& field) {
    const Checker check(name.text());
    const std::vector<Member> members =
        members_of(check.own(open_dataset(file, dataset).release()).id(), check);
    const bool is_number =
        std::ranges::any_of(members, [&](const Member& one) { return one.name == field && one.number; });
    const Heading heading{field, 1, is_number};
    const TableColumn column{heading, dataset, field};
    Shard shard = table_shard(file, name, {column}, {.allow_unwritten = true});
    shard.one_dimensional = true;
    return written_labels(std::move(shard));
}

/// `column` is the dataset's only one, or one value of a field.
LabelShard text_labels(hid_t file, const ShardName& name, const TableColumn& column, bool has_missing) {
    const ShardName stored{name.path, column.dataset};
    const Checker check(stored.text());
    const Handle dataset = check.own(open_dataset(file, stored.dataset).release());
    const Outline outline = outline_of(dataset.id(), check);
    LabelShard labels{.name = name,
                      .rows = outline.rows,
                      .columns = outline.columns,
                      .one_dimensional = outline.rank == 1,
                      .kind = ValueKind::text};
    const std::array grain = text_storage(dataset.id(), stored, labels.files).grain;

    std::vector<std::string> marks = missing_texts(dataset.id(), check);
    std::string encoding;
    const Handle group = check.own(H5Oopen(file, parent_path(column.dataset).c_str(), H5P_DEFAULT));
    if (!column.field.empty() && has_attribute(group.id(), "pandas_type")) {
        marks.push_back(has_attribute(group.id(), "nan_rep") ? text_attribute(group.id(), "nan_rep", check)
                                                             : "nan");
        encoding = text_attribute(group.id(), "encoding", check);
    }
    if (!has_missing) marks.clear();
    // Python 2 left the encoding open, as a pickled None.
    const bool is_utf8 = encoding.empty() || encoding == "N." || loose_name(encoding) == "utf8" ||
                         loose_name(encoding) == "utf-8";

    labels.read = [=](RowRange rows) {
        const Lock lock;
        const Handle opened = check.own(open_dataset(open_file(stored.path).id(), stored.dataset).release());
        std::vector<std::string> all = read_strings(opened.id(), column.field, rows, check, grain);
        const size_t width = all.size() / rows.size();
        LabelValues values;
        for (size_t at = column.first; at < all.size(); at += column.field.empty() ? 1 : width) {
            const int64_t row = rows.begin + static_cast<int64_t>(at / width);
            if (std::ranges::count(marks, all[at]) > 0) throw missing_label(name, row);
            if (!is_utf8 && std::ranges::any_of(all[at], [](unsigned char letter) { return letter > 127; })) {
                throw InputError(
                    fmt::format("row {} of {} is text in {}. Save the frame with encoding='UTF-8'.", row,
                                name.text(), encoding));
            }
            values.texts.push_back(std::move(all[at]));
        }
        return values;
    };
    return labels;
}

/// The one string of bytes in a dataset of PyTables' objects.
std::string pickled_bytes(hid_t dataset, const Checker& check) {
    if (volume(dataset_extent(dataset, check)) != 1) return "";
    const Handle type = check.own(H5Tvlen_create(H5T_NATIVE_UINT8));
    hvl_t stored{};
    check(H5Dread(dataset, type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, &stored));
    const std::unique_ptr<void, herr_t (*)(void*)> owner(stored.p, H5free_memory);
    return stored.len == 0 ? "" : std::string(static_cast<const char*>(stored.p), stored.len);
}

/// pandas' fixed format pickles a block of text whole, as a NumPy array.
LabelShard pickled_labels(hid_t file, const ShardName& name, const TableColumn& column) {
    using enum Pickle::Value::Kind;
    const Checker check(name.text());
    const Handle dataset = check.own(open_dataset(file, column.dataset).release());
    LabelShard labels{.name = name, .columns = 1, .one_dimensional = true, .kind = ValueKind::text};
    text_storage(dataset.id(), {name.path, column.dataset}, labels.files);
    const auto unreadable = [name] {
        return InputError(
            fmt::format("{} holds Python objects other than text. Give the column one type, as with "
                        "astype(str) or astype(int), and save it again.",
                        name.text()));
    };

    std::optional<Pickle> parsed = unpickle(pickled_bytes(dataset.id(), check));
    if (!parsed) throw unreadable();
    const auto pickle = std::make_shared<const Pickle>(std::move(*parsed));
    // The array's state is (version, shape, type, order, elements), and the elements come row after row.
    const std::vector<size_t>& state = pickle->values[pickle->whole].items;
    if (state.size() != 5 || pickle->values[state[1]].items.empty()) throw unreadable();
    labels.rows = std::atoll(pickle->values[pickle->values[state[1]].items.front()].text.c_str());
    const int64_t width = labels.rows > 0 ? std::ssize(pickle->values[state[4]].items) / labels.rows : 0;
    if (labels.rows != 0 && column.first >= width) throw unreadable();

    labels.read = [name, unreadable, pickle, list = state[4], width, first = column.first](RowRange rows) {
        LabelValues values;
        for (int64_t row = rows.begin; row < rows.end; ++row) {
            const Pickle::Value& value = pickle->values[pickle->values[list].items[row * width + first]];
            if (value.kind == none || (value.kind == object && value.text == "NA"))
                throw missing_label(name, row);
            if (value.kind != text) throw unreadable();
            values.texts.push_back(value.text);
        }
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
    labels.files.insert(labels.files.end(), categories.files.begin(), categories.files.end());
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
    values.files.insert(values.files.end(), mask.files.begin(), mask.files.end());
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
        throw no_such_labels(name, find_candidates(name.path));
    }
    if (target.columns.size() == 1 && !target.columns.front().heading.numeric) {
        const TableColumn& column = target.columns.front();
        // An AnnData frame keeps each column in an element of its own.
        if (const ShardName own{name.path, child_path(target.path, column.heading.name)};
            own != name && is_anndata_frame(target.object.id(), check)) {
            return labels_at(file, own, depth);
        }
        if (column.is_pickled) return pickled_labels(file, name, column);
        if (depth == 0 && !column.categories.empty())
            return categorical(name, field_numbers(file, name, column.dataset, column.field),
                               part(column.categories));
        if (column.is_text && column.heading.width == 1) {
            // A category may be called "nan": what is missing has no category.
            LabelShard texts = text_labels(file, name, column, depth == 0);
            if (column.mask_field.empty()) return texts;
            return nullable(name, std::move(texts),
                            field_numbers(file, name, column.mask_dataset, column.mask_field));
        }
    }
    ReadOptions options{.allow_unwritten = true};
    if (target.kind == dataset) {
        const Outline outline = outline_of(target.object.id(), check);
        if (outline.has_text && (outline.rank == 1 || outline.rank == 2)) {
            TableColumn whole;
            whole.dataset = target.path;
            return text_labels(file, name, whole, depth == 0);
        }
        // MATLAB has no 1-D arrays, and most of its functions make a row.
        options.transposed = outline.is_matlab && outline.rows == 1;
    }
    LabelShard labels = written_labels(probe(name, options));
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
