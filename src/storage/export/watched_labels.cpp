#include "storage/export/watched_labels.hpp"

#include <fmt/format.h>

#include <cmath>

#include "storage/checkpoint/stamps.hpp"
#include "storage/input/listing.hpp"

namespace knn {

WatchedLabels::WatchedLabels(std::span<const std::string> sources, int64_t rows, const LabelOptions& options)
    : source_(open(sources, rows, options)) {
    // Only now are the files behind links and virtual datasets known, and none has been read yet.
    watch(source_.files());
}

LabelSource WatchedLabels::open(std::span<const std::string> sources, int64_t rows,
                                const LabelOptions& options) {
    std::vector<std::string> paths;
    for (const ShardName& name : expand_sources(sources)) paths.push_back(name.path);
    watch(paths);
    return {sources, rows, options};
}

void WatchedLabels::watch(std::span<const std::string> paths) {
    std::vector<FileStamp> stamps;
    for (const std::string& path : paths) watch_.add(path, stamps.emplace_back(InputFile(path).stamp()));
    let_stamps_settle(stamps);
}

void WatchedLabels::require_unchanged() const {
    if (const std::vector<std::string> doubtful = check_files(); !doubtful.empty()) {
        throw InputError(fmt::format(
            "{} was changed while it was in use. Run again once nothing writes to it.", doubtful.front()));
    }
}

InputError not_utf8(const std::string& place) {
    return InputError(
        place + " is not UTF-8, which a table must be. Save it as UTF-8 text, or bytes as hexadecimal.");
}

std::vector<int64_t> WatchedLabels::read_whole_numbers(RowRange rows, std::string_view remedy) const {
    if (source_.kind() != ValueKind::real) return source_.read_integers(rows);
    std::vector<int64_t> integers;
    for (const double value : source_.read_reals(rows)) {
        if (!(std::fabs(value) < 0x1p63) || value != std::trunc(value)) {
            throw InputError(fmt::format(
                "{} holds {}, and a label or an id is a whole number or text. {}",
                source_.locate(rows.begin + std::ssize(integers) / source_.columns()), value, remedy));
        }
        integers.push_back(static_cast<int64_t>(value));
    }
    return integers;
}

}  // namespace knn
