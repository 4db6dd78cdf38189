// The formats that are bare little-endian arrays: big-ann and ivecs.

#include <bit>
#include <cmath>
#include <tuple>

#include "core/encoding.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/export.hpp"
#include "storage/export/list_stream.hpp"

namespace knn {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t word_bytes = 4;

template <typename Word>
void write_words(const PartialFile& file, int64_t first_word, const std::vector<Word>& words) {
    static_assert(sizeof(Word) == word_bytes);
    file.write(first_word * word_bytes, words.data(), std::ssize(words) * word_bytes);
}

/// A squared distance, or a similarity.
double big_ann_distance(Metric metric, double distance) {
    if (metric == Metric::euclidean) return distance * distance;
    if (metric == Metric::cosine) return 1 - distance;
    return metric == Metric::inner_product ? 0.0 - distance : distance;
}

/// Both formats keep the padding of the k nearest.
int64_t length_in_file(const ResultHeader& header, RowRange entries) {
    return header.goal.aim == Aim::nearest ? header.question.k : entries.size();
}

}  // namespace

void export_big_ann(const ResultReader& result, const Destination& destination) {
    require_lists(result, "the big-ann format");
    require_metric(result, "big-ann",
                   {Metric::euclidean, Metric::sqeuclidean, Metric::cosine, Metric::inner_product});
    require_open_space(result, "big-ann");
    const ResultHeader& header = result.header();
    const Metric metric = header.question.metric;
    const bool is_range = header.goal.aim == Aim::pairs;
    const Narrower narrow(result, "big-ann");
    // The format calls these unsigned, but many of its readers do not.
    const std::vector sizes{narrow.integer(header.queries(), "query count"),
                            is_range ? narrow.integer(*header.entries, "entry count")
                                     : narrow.integer(header.question.k, "list length")};
    const int64_t all_entries = is_range ? sizes[1] : header.queries() * sizes[1];
    const Pieces pieces = pieces_of_lists(result, [&](const ListBatch& batch) {
        std::vector<int32_t> lengths;
        std::vector<int32_t> rows;
        std::vector<float> distances;
        for (int64_t query = batch.queries.begin; query < batch.queries.end; ++query) {
            const RowRange entries = batch.entries_of(query);
            lengths.push_back(static_cast<int32_t>(length_in_file(header, entries)));
            for (int64_t i = entries.begin; i < entries.end; ++i) {
                rows.push_back(narrow.row(batch.neighbors[i]));
                distances.push_back(narrow.distance(big_ann_distance(metric, batch.distances[i])));
            }
            rows.resize(rows.size() + lengths.back() - entries.size(), -1);
            distances.resize(rows.size(), static_cast<float>(big_ann_distance(metric, HUGE_VAL)));
        }
        return encode(lengths, rows, distances);
    });
    if (!destination.writes()) return destination.help(pieces);

    // Range truth has each list's length first.
    int64_t next_length = 2;
    int64_t next_row = 2 + (is_range ? header.queries() : 0);
    const auto file =
        destination.open(".bin", (static_cast<double>(next_row) + 2 * entries_of(header)) * word_bytes);
    write_words(*file, 0, sizes);
    destination.take(pieces, [&](std::string_view piece) {
        Decoder decoder(piece);
        const auto lengths = decoder.next<std::vector<int32_t>>();
        const auto rows = decoder.next<std::vector<int32_t>>();
        if (is_range) write_words(*file, next_length, lengths);
        write_words(*file, next_row, rows);
        write_words(*file, next_row + all_entries, decoder.next<std::vector<float>>());
        next_length += std::ssize(lengths);
        next_row += std::ssize(rows);
    });
    file->commit();
}

void export_ivecs(const ResultReader& result, const Destination& destination) {
    require_lists(result, "the ivecs format");
    const ResultHeader& header = result.header();
    const Narrower narrow(result, "ivecs");
    std::ignore = narrow.integer(header.question.k, "list length");

    const Pieces pieces = pieces_of_lists(result, [&](const ListBatch& batch) {
        std::vector<int32_t> words;
        for (int64_t query = batch.queries.begin; query < batch.queries.end; ++query) {
            const RowRange entries = batch.entries_of(query);
            const int32_t length = narrow.integer(length_in_file(header, entries), "list length");
            words.push_back(length);
            for (int64_t i = entries.begin; i < entries.end; ++i)
                words.push_back(narrow.row(batch.neighbors[i]));
            words.resize(words.size() + length - entries.size(), -1);
        }
        return encode(words);
    });
    if (!destination.writes()) return destination.help(pieces);

    const auto file =
        destination.open(".ivecs", (entries_of(header) + static_cast<double>(header.queries())) * word_bytes);
    int64_t next_word = 0;
    destination.take(pieces, [&](std::string_view piece) {
        const auto words = decode<std::vector<int32_t>>(piece);
        write_words(*file, next_word, words);
        next_word += std::ssize(words);
    });
    file->commit();
}

}  // namespace knn
