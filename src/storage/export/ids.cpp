#include "storage/export/ids.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/units.hpp"
#include "storage/shard/unicode.hpp"

namespace knn {
namespace {

constexpr int64_t id_store_bytes = 16 * mebibyte;
constexpr int64_t ids_at_once = int64_t{1} << 16;

}  // namespace

Ids::Ids(const WatchedLabels& labels, RowRange rows, const std::string& folder,
         const std::function<void()>& poll)
    : kind_(labels.source().kind() == ValueKind::real ? ValueKind::integer : labels.source().kind()),
      first_row_(rows.begin),
      entries_(std::make_shared<ByteStore>(id_store_bytes, folder)),
      letters_(std::make_shared<ByteStore>(id_store_bytes, folder)) {
    const LabelSource& source = labels.source();
    if (source.columns() != 1) {
        throw InputError(fmt::format("{} has {} values, and an id is one. Name one column, as PATH:NAME.",
                                     source.locate(rows.begin), source.columns()));
    }
    for (RowRange some{rows.begin, rows.begin}; some.end < rows.end;) {
        if (poll) poll();
        some = {some.end, std::min(some.end + ids_at_once, rows.end)};
        if (kind_ != ValueKind::text) {
            const std::vector<int64_t> integers =
                labels.read_whole_numbers(some, "Save the ids as integers or as text.");
            entries_->append(std::as_bytes(std::span(integers)));
            continue;
        }
        std::string letters;
        std::vector<RowRange> places;
        for (const std::string& text : source.read_texts(some)) {
            if (!is_utf8(text)) throw not_utf8(source.locate(some.begin + std::ssize(places)));
            const int64_t begin = letters_->size() + std::ssize(letters);
            places.push_back({begin, begin + std::ssize(text)});
            letters += text;
        }
        entries_->append(std::as_bytes(std::span(places)));
        letters_->append(std::as_bytes(std::span(letters)));
    }
    labels.require_unchanged();
}

Cells Ids::of(std::span<const int64_t> rows) const {
    Cells cells;
    if (kind_ != ValueKind::text) {
        cells.integers.assign(rows.begin(), rows.end());
        if (entries_)
            entries_->gather_rows(rows, first_row_, std::as_writable_bytes(std::span(cells.integers)));
        return cells;
    }
    std::vector<RowRange> places(rows.size());
    entries_->gather_rows(rows, first_row_, std::as_writable_bytes(std::span(places)));
    int64_t bytes = 0;
    for (const RowRange place : places) bytes += place.size();
    std::string letters(bytes, ' ');
    letters_->gather(places, std::as_writable_bytes(std::span(letters)));
    for (int64_t at = 0; const RowRange place : places) {
        cells.texts.emplace_back(letters, at, place.size());
        at += place.size();
    }
    return cells;
}

std::vector<std::string> Ids::texts_of(std::span<const int64_t> rows) const {
    Cells cells = of(rows);
    for (const int64_t id : cells.integers)
        cells.texts.push_back(kind_ == ValueKind::integer ? std::to_string(id)
                                                          : std::to_string(static_cast<uint64_t>(id)));
    return std::move(cells.texts);
}

ResultIds read_ids(const IdSources& sources, const ResultHeader& header, Destination& destination,
                   const std::function<void()>& poll) {
    const auto read = [&](const std::vector<std::string>& own, const ShardTable& table, std::string_view name,
                          RowRange rows) {
        if (own.empty()) return Ids();
        const WatchedLabels labels(own, table.total_rows(), {LabelUse::ids, sources.header, name});
        destination.made_from(labels.source().files());
        destination.check();
        return Ids(labels, rows, folder_of(destination.path), poll);
    };
    ResultIds ids{read(sources.train, header.train, "training table", header.train_range())};
    const bool shares_ids = !header.query && sources.query.empty();
    ids.queries = shares_ids && !header.has_own_queries()
                      ? ids.train
                      : read(shares_ids ? sources.train : sources.query, header.query.value_or(header.train),
                             "table of queries", header.query_range());
    return ids;
}

}  // namespace knn
