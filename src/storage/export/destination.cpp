#include "storage/export/destination.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "storage/file/output_path.hpp"
#include "storage/input/listing.hpp"

namespace knn {
namespace {

/// The files behind a shard, such as its virtual sources. None if it can no longer be opened.
std::vector<std::string> files_behind(const ShardName& name, const ReadOptions& options) {
    try {
        return probe_shard(name, options).files();
    } catch (const InputError&) {
        return {};
    }
}

}  // namespace

void Destination::protect_inputs_of(const ResultHeader& header) {
    // Opening every shard is worth it only if a file is about to be replaced.
    const bool replaces = (overwrite && is_file(path)) || is_file(partial_path(path));
    const auto protect = [&](const ShardTable& table, Side side) {
        for (const ShardName& name : parse_stored_names(table.files)) {
            inputs.push_back(name.path);
            if (!replaces) continue;
            for (const std::string& file : files_behind(name, header.options_of(side)))
                inputs.push_back(file);
        }
    };
    inputs.insert(inputs.end(), header.other_inputs.begin(), header.other_inputs.end());
    protect(header.train, Side::train);
    if (header.query) protect(*header.query, Side::query);
}

void Destination::check() const {
    check_output_path(path, overwrite, inputs);
    if (const std::string checkpoint = checkpoint_path(path); is_file(checkpoint)) {
        throw InputError(
            fmt::format("{} belongs to an unfinished search, whose work would be lost. Choose another name, "
                        "or remove {}.",
                        path, checkpoint));
    }
}

std::unique_ptr<PartialFile> Destination::open(std::string_view extension, double bytes) const {
    check();
    check_extension(path, extension);
    auto file = std::make_unique<PartialFile>(path, PartialFile::Options{.overwrite = overwrite});
    check_free_space(path, static_cast<int64_t>(std::min(bytes, 0x1p62)));
    return file;
}

}  // namespace knn
