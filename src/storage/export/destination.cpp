#include "storage/export/destination.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/encoding.hpp"
#include "core/error.hpp"
#include "storage/export/conventions.hpp"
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

void Destination::made_from(std::span<const std::string> files) {
    for (const std::string& file : files) {
        inputs.push_back(file);
        const FileStamp stamp = InputFile(file).stamp();
        origin += encode(stamp.bytes, stamp.modified_ns);
    }
}

void Destination::made_from(const ResultReader& result) {
    made_from({&result.path(), 1});
    // The file at that path may have been replaced since it was opened.
    const ResultHeader& header = result.header();
    origin += encode(header.fingerprint, header.digests.train, header.digests.query);
}

void Destination::protect_inputs_of(const ResultHeader& header) {
    if (!writes()) return;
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

void Destination::take(const Pieces& pieces, const std::function<void(std::string_view)>& use,
                       double share) const {
    relay->pass(origin, pieces, [&](int64_t index, std::string_view piece) {
        use(piece);
        report(share * share_of(index + 1, pieces.count));
    });
}

}  // namespace knn
