#include "io/format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/file.hpp"
#include "io/hdf5/format.hpp"
#include "io/natural_order.hpp"

namespace knn {
namespace {

std::string describe(const std::vector<Candidate>& candidates) {
    constexpr size_t most_shown = 40;
    std::string text;
    for (size_t i = 0; i < std::min(candidates.size(), most_shown); ++i) {
        const Candidate& candidate = candidates[i];
        text += fmt::format("{}{} ({} x {}, {})", i == 0 ? "" : ", ", candidate.dataset, candidate.rows,
                            candidate.columns, candidate.stored_type);
    }
    if (candidates.size() > most_shown) {
        text += fmt::format(", and {} more that `knn_mpi inspect` shows", candidates.size() - most_shown);
    }
    return text;
}

std::string default_dataset(const std::string& path, Side side) {
    const std::vector<Candidate> candidates = list_candidates(path);
    if (candidates.empty()) {
        throw InputError(
            fmt::format("{} has no 2-D numeric dataset. Store the points as one, a row each; or, if only "
                        "this shard lacks "
                        "it, name it as PATH:DATASET.",
                        path));
    }
    if (candidates.size() == 1) return candidates.front().dataset;
    std::string usual = side == Side::train ? "train" : "test";
    if (std::ranges::count(candidates, usual, &Candidate::dataset) > 0) return usual;
    throw AmbiguousDataset(
        fmt::format(
            "{} has several 2-D numeric datasets, and none is called {}: {}. Choose one as PATH:DATASET.",
            path, usual, describe(candidates)),
        path);
}

}  // namespace

const Format& format_of(const std::string& path) {
    const InputFile file(path);
    if (hdf5::has_signature(file)) return hdf5::format();
    if (file.stamp().bytes == 0) {
        throw InputError(fmt::format("{} has no bytes: it is truncated. Copy or write it again.", path));
    }
    throw InputError(fmt::format(
        "{} is not an HDF5 file. Store the points as a 2-D HDF5 dataset, for example with h5py.", path));
}

std::shared_ptr<ShardReader> open_reader(const Shard& shard) {
    if (shard.method == ReadMethod::raw) return open_raw_reader(shard);
    return shard.method == ReadMethod::inflate ? hdf5::open_inflate_reader(shard)
                                               : hdf5::open_library_reader(shard);
}

ReaderMemory reader_memory(const Shard& shard) {
    if (shard.method == ReadMethod::raw) return {};
    return shard.method == ReadMethod::inflate ? hdf5::inflate_reader_memory(shard)
                                               : hdf5::library_reader_memory(shard);
}

InputError no_such_dataset(const ShardName& name) {
    const std::vector<Candidate> candidates = list_candidates(name.path);
    if (candidates.empty()) {
        return InputError(
            fmt::format("{} has no dataset {}, nor any other that is 2-D and numeric. Leave the file out.",
                        name.path, name.dataset));
    }
    return InputError(
        fmt::format("{} has no dataset {}. Its 2-D numeric datasets are: {}. Choose one as "
                    "PATH:DATASET.",
                    name.path, name.dataset, describe(candidates)));
}

std::vector<Candidate> list_candidates(const std::string& path) {
    std::vector<Candidate> candidates = format_of(path).candidates(path);
    std::ranges::sort(candidates, natural_less, &Candidate::dataset);
    return candidates;
}

std::vector<ShardName> list_shards(std::span<const std::string> arguments, Side side) {
    std::vector<ShardName> names = expand_sources(arguments);
    std::string chosen;
    for (ShardName& name : names) {
        if (!name.dataset.empty()) continue;
        if (chosen.empty()) chosen = default_dataset(name.path, side);
        name.dataset = chosen;
    }
    return names;
}

}  // namespace knn
