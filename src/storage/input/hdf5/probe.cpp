// Makes a shard of whatever a DATASET names.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/hdf5/readers.hpp"
#include "storage/input/hdf5/snapshot.hpp"
#include "storage/input/hdf5/tables.hpp"
#include "storage/shard/assemble.hpp"

namespace knn::hdf5 {
namespace {

Shard absent_shard(hid_t file, const ShardName& name, const ReadOptions& options) {
    Shard shard{.name = name, .lacks_group = true, .compression = "none"};
    if (!is_declared_empty(file, name))
        shard.omission =
            fmt::format("{} lacks the whole group of {}, and has no header that counts it as empty",
                        name.path, name.dataset);
    if (lacks_group(file, name.dataset)) return shard;
    if (H5Lexists(file, name.dataset.c_str(), H5P_DEFAULT) <= 0) {
        shard.is_group = true;
        if (options.columns.names.empty()) throw no_such_dataset(name, find_candidates(name.path));
        return shard;
    }
    if (Handle(H5Oopen(file, name.dataset.c_str(), H5P_DEFAULT)).valid())
        throw no_such_dataset(name, find_candidates(name.path));
    throw InputError(
        fmt::format("Cannot open {}: {}. Put it back, or write it again in HDF5's default format.",
                    name.text(), why_unopened(file, name.dataset)));
}

/// The names of the columns that the options choose. `files` receives those that they were read through.
std::vector<std::string> chosen_variables(hid_t file, const ShardName& name, const ReadOptions& options,
                                          std::vector<std::string>& files) {
    const std::optional<LabelShard> names = variable_names(file, name, options.transposed);
    if (!names) return {};
    const RowRange chosen = options.columns.range.value_or(RowRange{0, names->rows});
    if (chosen.empty() || chosen.end > names->rows || chosen.size() > max_columns) return {};
    files = names->files;
    return names->read(chosen).texts;
}

void add_variables(hid_t file, const ReadOptions& options, Shard& shard) {
    std::vector<std::string> files;
    const std::vector<std::string> names = chosen_variables(file, shard.name, options, files);
    if (names.empty()) return;
    shard.variables_digest = std::hash<std::string>()(fmt::format("{}", fmt::join(names, "\n"))) | 1U;
    std::vector<Origin>& origins = shard.arrays.front().origins;
    for (const std::string& path : files) {
        if (std::ranges::count(origins, path, &Origin::path) == 0)
            origins.insert(origins.begin(), {path, InputFile(path).stamp(), {0, shard.rows}});
    }
}

Shard dataset_shard(hid_t file, const Target& target, const ShardName& name, const ReadOptions& options) {
    const Checker check(name.text());
    const Outline outline = outline_of(target.object.id(), check);
    if (!outline.number) {
        throw InputError(
            fmt::format("{} is not numeric. Name a dataset of floats, booleans or integers of up to 64 bits; "
                        "`knn_mpi inspect` lists them.",
                        name.text()));
    }
    if (outline.rank != 1 && outline.rank != 2) {
        throw InputError(
            fmt::format("{} is {}-D. Name a 2-D dataset, with one point a row.", name.text(), outline.rank));
    }
    const bool turned = options.transposed && outline.rank == 2;
    Shard shard = matrix_shard(open_array(target.object.id(), {name.path, target.path}, {}, turned, options),
                               options.columns);
    shard.name = name;
    if (!turned) shard.headings = block_headings(file, target.path, check);
    if (outline.rank == 2) add_variables(file, options, shard);
    shard.one_dimensional = outline.rank == 1;
    return shard;
}

Shard group_shard(hid_t file, hid_t group, const ShardName& name, const ReadOptions& options) {
    const Checker check(name.text());
    if (is_sparse(group, check)) {
        Shard shard = sparse_shard(group, name, options);
        add_variables(file, options, shard);
        return shard;
    }
    const TableColumns columns = group_columns(group, name.dataset, check);
    if (options.columns.names.empty()) {
        // A group's members have no order that a range could count in.
        throw InputError(fmt::format(
            "{} is a group. To use its datasets as columns, name them with --columns, among: {}. Otherwise, "
            "{}",
            name.text(), list_names(names_of(headings_of(columns))),
            no_such_dataset(name, find_candidates(name.path)).what()));
    }
    Shard shard = table_shard(file, name, columns, options);
    shard.is_group = true;
    return shard;
}

Shard target_shard(hid_t file, const ShardName& name, const ReadOptions& options) {
    using enum Target::Kind;
    const Target target = find_target(file, name);
    if (target.kind == missing) return absent_shard(file, name, options);
    if (target.kind == dataset) return dataset_shard(file, target, name, options);
    if (target.kind == group) return group_shard(file, target.object.id(), name, options);

    const std::vector<Heading> headings = headings_of(target.columns);
    if (target.kind == records) require_choice(headings, options.columns, name.text());
    Shard shard = table_shard(file, name, target.columns, options);
    shard.one_dimensional = target.kind == member && !target.columns.front().is_array;
    shard.is_group = target.kind == frame;
    if (target.kind != member && options.columns.names.empty()) shard.headings = names_of(headings);
    return shard;
}

std::vector<std::string> read_variables(const ShardName& name, const ReadOptions& options) {
    const Lock lock;
    std::vector<std::string> files;
    return chosen_variables(open_file(name.path).id(), name, options, files);
}

}  // namespace

Shard probe(const ShardName& name, const ReadOptions& options) {
    if (name.dataset.empty())
        throw InputError(
            fmt::format("{} is an HDF5 file among others that are not. Name it as PATH:DATASET.", name.path));
    const Lock lock;
    const Handle file = open_file(name.path);
    Shard shard = target_shard(file.id(), name, options);
    shard.declared_files = declared_files(file.id(), shard);
    return shard;
}

}  // namespace knn::hdf5

namespace knn {

Format hdf5_format() {
    return {.name = "HDF5",
            .extensions = {".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".loom", ".nc", ".nc4", ".mat"},
            .has_signature = hdf5::has_signature,
            .signed_file = "an HDF5 file",
            .probe = hdf5::probe,
            .open_labels = [](const ShardName& name, const LabelOptions&) { return hdf5::open_labels(name); },
            .candidates = hdf5::find_candidates,
            .row_names =
                [](const ShardName& name, const ReadOptions& options) {
                    const hdf5::Lock lock;
                    return hdf5::point_names(hdf5::open_file(name.path).id(), name, options.transposed);
                },
            .variable_names = hdf5::read_variables,
            .maker_of = hdf5::maker_of,
            .open_reader = hdf5::open_reader,
            .reader_memory = hdf5::reader_memory};
}

}  // namespace knn
