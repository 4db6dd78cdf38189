// Makes a shard of whatever a DATASET names.

#include <fmt/format.h>

#include "io/assemble.hpp"
#include "io/hdf5/array.hpp"
#include "io/hdf5/format.hpp"
#include "io/hdf5/tables.hpp"

namespace knn::hdf5 {
namespace {

Shard absent_shard(hid_t file, const ShardName& name, const ReadOptions& options) {
    Shard shard{.name = name, .lacks_group = true, .compression = "none"};
    if (lacks_group(file, name.dataset)) return shard;
    if (H5Lexists(file, name.dataset.c_str(), H5P_DEFAULT) <= 0) {
        shard.is_group = true;
        if (options.columns.names.empty()) throw no_such_dataset(name);
        return shard;
    }
    if (Handle(H5Oopen(file, name.dataset.c_str(), H5P_DEFAULT)).valid()) throw no_such_dataset(name);
    throw InputError(fmt::format("{} is damaged, or is a link whose target is missing ({}). Put it back.",
                                 name.text(), last_reason()));
}

Shard dataset_shard(hid_t dataset, const ShardName& name, const ReadOptions& options) {
    const Outline outline = outline_of(dataset, Checker(name.text()));
    if (!outline.number) {
        throw InputError(
            fmt::format("{} is not numeric. Name a dataset of floats, integers or booleans; `knn_mpi "
                        "inspect` lists them.",
                        name.text()));
    }
    if (outline.rank != 1 && outline.rank != 2) {
        throw InputError(
            fmt::format("{} is {}-D. Name a 2-D dataset, with one point a row.", name.text(), outline.rank));
    }
    Shard shard = matrix_shard(
        open_array(dataset, name, {}, options.transposed && outline.rank == 2, options), options.columns);
    shard.one_dimensional = outline.rank == 1;
    return shard;
}

Shard group_shard(hid_t file, hid_t group, const ShardName& name, const ReadOptions& options) {
    const Checker check(name.text());
    if (is_sparse(group, check)) throw sparse_matrix(name);
    const TableColumns columns = group_columns(group, name.dataset, check);
    if (options.columns.names.empty()) {
        // A group's members have no order that a range could count in.
        throw InputError(fmt::format(
            "{} is a group. To use its datasets as columns, name them with --columns, among: {}. Otherwise, "
            "{}",
            name.text(), list_names(names_of(headings_of(columns))), no_such_dataset(name).what()));
    }
    Shard shard = table_shard(file, name, columns, options);
    shard.is_group = true;
    return shard;
}

class Hdf5Format final : public Format {
public:
    [[nodiscard]] bool has_datasets() const override { return true; }

    [[nodiscard]] std::vector<Candidate> candidates(const std::string& path) const override {
        return find_candidates(path);
    }

    [[nodiscard]] Shard probe(const ShardName& name, const ReadOptions& options) const override {
        using enum Target::Kind;
        if (name.dataset.empty())
            throw InputError(fmt::format(
                "{} is an HDF5 file among others that are not. Name it as PATH:DATASET.", name.path));
        const Lock lock;
        const Handle file = open_file(name.path);
        const Target target = find_target(file.id(), name);
        if (target.kind == missing) return absent_shard(file.id(), name, options);
        if (target.kind == dataset) return dataset_shard(target.object.id(), name, options);
        if (target.kind == group) return group_shard(file.id(), target.object.id(), name, options);

        const std::vector<Heading> headings = headings_of(target.columns);
        if (target.kind == records) require_choice(headings, options.columns, name.text());
        Shard shard = table_shard(file.id(), name, target.columns, options);
        shard.one_dimensional = target.kind == member && !target.columns.front().is_array;
        if (target.kind == frame && options.columns.all()) shard.headings = names_of(headings);
        return shard;
    }

    [[nodiscard]] LabelShard open_labels(const ShardName& name, const LabelOptions&) const override {
        return hdf5::open_labels(name);
    }
};

}  // namespace

const Format& format() {
    static const Hdf5Format instance;
    return instance;
}

}  // namespace knn::hdf5
