#include "storage/shard/assemble.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "core/error.hpp"
#include "storage/shard/columns.hpp"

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
    if (!array.packing.scaled) return value_scalar(array, field).element();
    return array.packing.in_float32 ? ElementType::float32 : ElementType::float64;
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
    if (array.packing.as_unsigned) scalar.kind = Scalar::Kind::unsigned_integer;
    return scalar;
}

}  // namespace knn
