#include "storage/checkpoint/fingerprint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/units.hpp"
#include "storage/file/checksum.hpp"

namespace knn {
namespace {

constexpr int64_t side_sample_bytes = 4 * mebibyte;
/// Each may cost a seek, or inflating a storage chunk.
constexpr int64_t side_sample_blocks = 8;

uint32_t crc32_of_text(const std::string& text) {
    return crc32_of(std::as_bytes(std::span(text)));
}

std::string range_text(RowRange range) {
    return fmt::format("{}:{}", range.begin, range.end);
}

/// Names may hold spaces.
std::string columns_text(const ColumnChoice& columns) {
    if (columns.all()) return "all";
    return columns.range ? range_text(*columns.range)
                         : fmt::format("names:{:08x}", crc32_of_text(columns.text()));
}

/// Messages show them, so many lengths become a checksum.
std::string lengths_text(std::span<const double> lengths) {
    constexpr size_t most_spelled = 16;
    if (lengths.size() > most_spelled) return fmt::format("lengths:{:08x}", crc32_of(std::as_bytes(lengths)));
    return fmt::format("{}", fmt::join(lengths.begin(), lengths.end(), ","));
}

/// The last words, as they would read where a search lacks them.
constexpr std::array<std::string_view, 8> unused_words{"box=none",      "radius=none", "count=off",
                                                       "min-size=none", "group=none",  "skip-invalid=off",
                                                       "kth-only=off",  "groups=none"};

std::string last_words(const ResultHeader& header) {
    const Question& question = header.question;
    const Goal& goal = header.goal;
    std::string words;
    if (std::span box = question.box; !box.empty()) {
        if (std::ranges::count(box, box.front()) == std::ssize(box)) box = box.first(1);
        words += " box=" + lengths_text(box);
    }
    if (question.radius)
        words +=
            " radius=" + lengths_text(goal.aim == Aim::counts ? goal.radii : std::vector{*question.radius});
    if (goal.aim == Aim::counts) words += " count=on";
    if (goal.aim == Aim::components) words += fmt::format(" min-size={}", goal.min_size);
    if (goal.skip_invalid) words += " skip-invalid=on";
    if (goal.kth_only) words += " kth-only=on";
    if (question.grouping == Grouping::any) return words;
    return fmt::format("{} group={} groups={}", words,
                       grouping_names.at(static_cast<size_t>(question.grouping)), header.groups.digest);
}

/// With all of the last words, in one order.
std::istringstream words_of(std::string fingerprint) {
    std::string last;
    for (const std::string_view unused : unused_words) {
        const size_t at = fingerprint.find(fmt::format(" {}", unused.substr(0, unused.find('=') + 1)));
        if (at == std::string::npos) {
            last += fmt::format(" {}", unused);
            continue;
        }
        const size_t length = fingerprint.find(' ', at + 1) - at;
        last += fingerprint.substr(at, length);
        fingerprint.erase(at, length);
    }
    return std::istringstream(fingerprint + last);
}

}  // namespace

int64_t sample_shard(const ShardSource& source, size_t shard, RowRange used) {
    const Catalogue& catalogue = source.catalogue();
    const RowRange whole = catalogue.range_of(shard);
    if (whole.empty()) return 0;
    uint32_t crc =
        crc32_of_text(fmt::format("{} {}", whole.size(), element_name(catalogue.shards()[shard].type)));
    const RowRange rows = intersection(whole, used);
    if (rows.empty()) return crc;

    const int64_t shards = std::ssize(catalogue.shards());
    const int64_t wanted =
        std::clamp<int64_t>(side_sample_bytes / shards / source.row_bytes(), 1, rows.size());
    const int64_t blocks =
        wanted == rows.size() ? 1 : std::min(wanted, divide_up(side_sample_blocks, shards));
    std::vector<std::byte> buffer;
    for (int64_t block = 0; block < blocks; ++block) {
        // The rows that are left out go evenly between the blocks, so the first and last rows are sampled.
        const RowRange taken = even_part({0, wanted}, blocks, block);
        const int64_t skipped =
            block == 0 ? 0 : even_part({0, rows.size() - wanted}, blocks - 1, block - 1).end;
        buffer.resize(taken.size() * source.row_bytes());
        source.read({rows.begin + skipped + taken.begin, rows.begin + skipped + taken.end}, buffer.data(), 1);
        crc = crc32_of(buffer, crc);
    }
    return crc;
}

std::string side_fingerprint(const ShardSource& source, std::span<const int64_t> samples) {
    return fmt::format("{}x{}:{:08x}", source.rows(), source.columns(), crc32_of(std::as_bytes(samples)));
}

std::string search_fingerprint(const ResultHeader& header, const std::string& train,
                               const std::string& query) {
    std::string chosen = columns_text(header.read_options.columns);
    if (header.query_columns) chosen += '/' + columns_text(*header.query_columns);
    const char* const includes_self = header.query ? "unused" : header.question.exclude_self ? "off" : "on";
    return fmt::format(
        "metric={} k={} columns={} transposed={} train={} query={} include-self={} train-rows={} "
        "query-rows={}{}",
        metric_name(header.question.metric),
        header.goal.aim == Aim::nearest ? std::to_string(header.question.k) : "none", chosen,
        header.read_options.transposed ? "on" : "off", train, query.empty() ? "train" : query, includes_self,
        range_text(header.train_range()), range_text(header.query_range()), last_words(header));
}

std::string describe_change(const std::string& before, const std::string& now) {
    std::istringstream old_words = words_of(before);
    std::istringstream new_words = words_of(now);
    std::string change;
    for (std::string old_word, new_word; old_words >> old_word && new_words >> new_word;) {
        if (old_word == new_word) continue;
        const std::string name = new_word.substr(0, new_word.find('='));
        if (!old_word.starts_with(name + '=')) break;
        if (name == "groups") return "the groups have changed";
        if (name != "train" && name != "query") {
            return fmt::format("{}{} was {} and is now {}", name == "k" ? "-" : "--", name,
                               old_word.substr(name.size() + 1), new_word.substr(name.size() + 1));
        }
        if (!change.empty()) continue;
        change = fmt::format("the {} have changed, in their values, shape, type or order of shards",
                             name == "train" ? "training rows" : "queries");
        // Another shape explains another range of rows, and another range explains another sample.
        if (!old_word.starts_with(new_word.substr(0, new_word.find(':')) + ':')) break;
    }
    return change.empty() ? "its options have changed" : change;
}

}  // namespace knn
