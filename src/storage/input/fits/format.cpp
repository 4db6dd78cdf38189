// FITS files as a format of shards: binary tables and images. A DATASET is COLUMNS, UNIT or UNIT/COLUMNS.

#include "storage/shard/format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "storage/input/fits/units.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/columns.hpp"

namespace knn::fits {
namespace {

struct Choice {
    Unit unit;
    std::string columns;
};

InputError choose_among(const std::string& path, std::string_view problem, const std::vector<Unit>& units) {
    std::vector<std::string> entries;
    for (const Unit& unit : units) {
        entries.push_back(unit.is_table ? fmt::format("{} (a table)", unit.name)
                                        : fmt::format("{} (a {}-D image)", unit.name, unit.shape.size()));
    }
    return InputError(
        fmt::format("{} {}. It has: {}. Choose one as PATH:NAME or PATH:NAME/COLUMN,COLUMN, where "
                    "the name may also be a number from 0.",
                    path, problem, list_names(entries)));
}

/// A column of the first table comes before a unit of the same name.
Choice choose(const InputFile& file, const std::string& dataset, bool wants_table) {
    const std::vector<Unit> units = read_units(file);
    const auto table = std::ranges::find_if(units, &Unit::is_table);
    const auto is_column = [&](const Field& field) { return loose_name(field.name) == loose_name(dataset); };
    if (table != units.end() && std::ranges::any_of(table->fields, is_column)) return {*table, dataset};

    const std::string name = dataset.substr(0, dataset.find('/'));
    std::vector<Unit> fitting;
    std::ranges::copy_if(units, std::back_inserter(fitting), [&](const Unit& unit) {
        if (dataset.empty()) return unit.shape.size() == 2;
        return loose_name(unit.name) == loose_name(name) || std::to_string(unit.number) == name;
    });
    if (table != units.end() && (fitting.empty() || (dataset.empty() && wants_table)))
        return {*table, dataset};
    if (dataset.empty() && units.size() == 1) return {units.front(), ""};
    if (fitting.size() == 1 && (!dataset.empty() || table == units.end()))
        return {fitting.front(), dataset.substr(std::min(name.size() + 1, dataset.size()))};
    throw choose_among(file.path(),
                       !fitting.empty()  ? "has several images or tables that may be meant"
                       : dataset.empty() ? "has no table and no 2-D image"
                                         : "has no table, and no image called " + name,
                       units);
}

Shard open_shard(const ShardName& name, const ReadOptions& options, bool for_labels) {
    const InputFile file(name.path);
    const auto [unit, columns] = choose(file, name.dataset, !options.columns.names.empty());
    if (!unit.obstacle.empty()) throw InputError(fmt::format("{} {}.", name.text(), unit.obstacle));
    if (unit.shape.size() > 2) {
        throw InputError(fmt::format("{} is {}-D. Name a 2-D image, with one point a row.", name.text(),
                                     unit.shape.size()));
    }
    const bool is_matrix = unit.shape.size() == 2;
    const Field& first = unit.fields.front();
    StoredArray array = file_array(name, file, unit.shape[0], is_matrix ? unit.shape[1] : 1, first.scalar,
                                   is_matrix && options.transposed);
    array.fields = unit.fields;
    array.cell_bytes = unit.cell_bytes;
    array.raw = RawPlace{unit.offset};
    array.origins.back().object = fmt::format("unit {}", unit.number);
    array.layout = unit.is_table ? "FITS table" : "FITS image";
    if (unit.is_table)
        return record_shard(std::move(array), named_columns(columns, unit.fields), options, for_labels);

    check_no_dataset({name.path, columns});
    if (first.packing.scaled) array.stored_type += ", packed";
    Shard shard = matrix_shard(std::move(array), options.columns);
    shard.one_dimensional = !is_matrix;
    return shard;
}

std::vector<ColumnNote> list_columns(const ShardName& name, const ReadOptions& /*options*/) {
    const Unit unit = choose(InputFile(name.path), name.dataset, true).unit;
    return unit.is_table ? notes_of(unit.fields) : std::vector<ColumnNote>();
}

}  // namespace
}  // namespace knn::fits

namespace knn {

Format fits_format() {
    return {
        .name = "FITS",
        .extensions = {".fits", ".fit", ".fts"},
        .has_signature = [](const InputFile& file) { return file.head(9) == "SIMPLE  ="; },
        .signed_file = "a FITS file",
        .probe = [](const ShardName& name,
                    const ReadOptions& options) { return fits::open_shard(name, options, false); },
        .open_labels = [](const ShardName& name,
                          const LabelOptions&) { return stored_labels(fits::open_shard(name, {}, true)); },
        .columns = fits::list_columns};
}

}  // namespace knn
