#include "storage/shard/assemble.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "core/error.hpp"
#include "storage/shard/columns.hpp"
#include "storage/shard/format.hpp"

namespace knn {
namespace {

/// What the arrays say, each thing once.
std::string summary(const Shard& shard, std::string StoredArray::*description) {
    std::vector<std::string_view> texts;
    for (const StoredArray& array : shard.arrays) {
        if (std::ranges::all_of(array.runs, &Run::is_mask)) continue;
        if (std::ranges::count(texts, array.*description) == 0) texts.emplace_back(array.*description);
    }
    return fmt::format("{}", fmt::join(texts, " & "));
}

ElementType travel_type(const StoredArray& array, size_t field) {
    const Packing& packing = array.fields[field].packing;
    if (!packing.scaled) return value_scalar(array, field).element();
    return packing.in_float32 ? ElementType::float32 : ElementType::float64;
}

std::vector<Heading> headings_of(const std::vector<Field>& fields, bool allow_text) {
    std::vector<Heading> headings;
    for (const Field& field : fields)
        headings.push_back(
            {field.name, field.count, field.scalar.is_number() || (allow_text && field.scalar.is_text())});
    return headings;
}

/// The fields that are no masks.
std::vector<size_t> unmasked(const std::vector<std::optional<size_t>>& masks) {
    std::vector<bool> is_mask(masks.size());
    for (const std::optional<size_t> mask : masks) {
        if (mask) is_mask[*mask] = true;
    }
    std::vector<size_t> fields;
    for (size_t field = 0; field < masks.size(); ++field) {
        if (!is_mask[field]) fields.push_back(field);
    }
    return fields;
}

}  // namespace

StoredArray file_array(const ShardName& name, const InputFile& file, int64_t rows, int64_t cells,
                       Scalar scalar, bool transposed) {
    StoredArray array{.name = name,
                      .points = transposed ? cells : rows,
                      .across = transposed ? rows : cells,
                      .transposed = transposed,
                      .cell_bytes = scalar.bytes,
                      .fields = {{"", scalar}},
                      .stored_type = scalar.name()};
    const RowRange points{0, array.points};
    array.origins.push_back({name.path, file.stamp(), points, "file:" + name.dataset, {points}});
    return array;
}

void add_columns(Shard& shard, size_t array, size_t field, RowRange values) {
    std::vector<Run>& runs = shard.arrays[array].runs;
    if (!runs.empty() && runs.back().field == field && runs.back().values.end == values.begin &&
        runs.back().column + runs.back().values.size() == shard.columns) {
        runs.back().values.end = values.end;
    } else {
        runs.push_back({field, values, shard.columns});
    }
    if (__builtin_add_overflow(shard.columns, values.size(), &shard.columns)) {
        throw InputError(
            fmt::format("{} claims more columns than can be addressed. Check the file.", shard.name.text()));
    }
}

void add_mask(Shard& shard, size_t array, size_t field, RowRange values) {
    shard.arrays[array].runs.push_back({field, values, shard.columns - values.size(), true});
}

void complete(Shard& shard) {
    std::optional<ElementType> type;
    for (const StoredArray& array : shard.arrays) {
        const StoredArray& first = shard.arrays.front();
        if (array.points != first.points) {
            throw InputError(fmt::format("{} has {} rows, but {} has {}. Choose columns of one length.",
                                         array.name.text(), array.points, first.name.text(), first.points));
        }
        shard.rows = array.points;
        shard.unwritten = shard.unwritten || array.unwritten;
        if (shard.omission.empty()) shard.omission = array.omission;
        for (const Run& run : array.runs) {
            if (run.is_mask) continue;
            const ElementType own = travel_type(array, run.field);
            type = common_type(type.value_or(own), own);
        }
    }
    shard.type = type.value_or(shard.type);
    shard.stored_type = summary(shard, &StoredArray::stored_type);
    shard.layout = summary(shard, &StoredArray::layout);
    shard.compression = summary(shard, &StoredArray::compression);
}

Shard matrix_shard(StoredArray array, const ColumnChoice& choice) {
    Shard shard{.name = array.name};
    if (!choice.names.empty()) {
        throw InputError(
            fmt::format("The columns of {} have no names, such as {}. Choose a range with --columns A:B.",
                        shard.name.text(), choice.names.front()));
    }
    // An empty shard is often saved with a careless shape.
    if (choice.range && array.points > 0) check_column_range(*choice.range, array.across, shard.name.text());
    const RowRange values = choice.range.value_or(RowRange{0, array.across});
    shard.arrays.push_back(std::move(array));
    add_columns(shard, 0, 0, values);
    complete(shard);
    return shard;
}

std::vector<Field> shown_fields(const std::vector<Field>& fields) {
    std::vector<Field> shown;
    for (const size_t field : unmasked(find_masks(headings_of(fields, false))))
        shown.push_back(fields[field]);
    return shown;
}

std::vector<ColumnNote> notes_of(const std::vector<Field>& fields) {
    std::vector<ColumnNote> notes;
    for (const Field& field : shown_fields(fields))
        notes.push_back({field.name, field.count, field.scalar.name()});
    return notes;
}

ColumnChoice named_columns(const std::string& dataset, const std::vector<Field>& fields) {
    if (dataset.empty()) return {};
    if (std::ranges::count(fields, dataset, &Field::name) > 0) return {.names = {dataset}};
    return parse_columns(dataset);
}

Shard record_shard(StoredArray array, const ColumnChoice& named, const ReadOptions& options,
                   bool for_labels) {
    Shard shard{.name = array.name};
    check_upright(shard.name, options);
    const std::vector<std::optional<size_t>> masks = find_masks(headings_of(array.fields, false));
    const std::vector<size_t> fields = unmasked(masks);
    const std::vector<Heading> shown = headings_of(shown_fields(array.fields), for_labels);
    if (named.all()) require_choice(shown, options.columns, shard.name.text(), for_labels);
    if (named.all() && options.columns.names.empty()) shard.headings = names_of(shown);

    std::vector<Pick> picks = choose_columns(shown, named.all() ? options.columns : named, shard.name.path);
    if (!named.all()) {
        std::vector<Heading> narrowed;
        for (const Pick& pick : picks) narrowed.push_back({shown[pick.heading].name, pick.values.size()});
        std::vector<Pick> within = choose_columns(narrowed, options.columns, shard.name.text());
        for (Pick& pick : within) {
            const Pick& outer = picks[pick.heading];
            pick = {outer.heading,
                    {outer.values.begin + pick.values.begin, outer.values.begin + pick.values.end}};
        }
        shard.one_dimensional = picks.size() == 1 && narrowed.front().width == 1 && options.columns.all();
        picks = std::move(within);
    }

    StoredArray& records = shard.arrays.emplace_back(std::move(array));
    std::string types;
    for (const Pick& pick : picks) {
        const size_t field = fields[pick.heading];
        const Scalar scalar = records.fields[field].scalar;
        if (scalar.is_text() && picks.size() > 1)
            throw InputError(
                fmt::format("{} has text beside other columns. Name one column.", shard.name.text()));
        add_columns(shard, 0, field, pick.values);
        if (masks[field]) add_mask(shard, 0, *masks[field], pick.values);
        const std::string type = scalar.name() + (records.fields[field].packing.scaled ? ", packed" : "");
        types = types.empty() || types == type ? type : "mixed";
    }
    records.stored_type = types;
    if (shard.columns == 0) records.runs.emplace_back();
    // Other columns of the file are other points.
    records.origins.back().object += fmt::format(":{}", records.runs.front().field);
    complete(shard);
    return shard;
}

void check_no_dataset(const ShardName& name) {
    if (name.dataset.empty()) return;
    throw InputError(
        fmt::format("{} is one array, and has no dataset {}. Give the path alone.", name.path, name.dataset));
}

void check_upright(const ShardName& name, const ReadOptions& options) {
    if (!options.transposed) return;
    throw InputError(fmt::format(
        "{} is a table of named columns, with a point in each row. Leave out --transposed.", name.text()));
}

Scalar value_scalar(const StoredArray& array, size_t field) {
    Scalar scalar = array.fields[field].scalar;
    if (array.fields[field].packing.as_unsigned) scalar.kind = Scalar::Kind::unsigned_integer;
    return scalar;
}

}  // namespace knn
