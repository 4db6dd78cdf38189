// The formats that are bare little-endian arrays: big-ann and ivecs.

#include <bit>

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

}  // namespace

void export_big_ann(const ResultReader& result, const Destination& destination) {
    require_metric(result, "big-ann",
                   {Metric::euclidean, Metric::sqeuclidean, Metric::cosine, Metric::inner_product});
    require_open_space(result, "big-ann");
    const ResultHeader& header = result.header();
    const int64_t k = header.question.k;
    const Narrower narrow(result, "big-ann");
    // The format calls these unsigned, but many of its readers do not.
    const std::vector sizes{narrow.integer(header.queries(), "query count"),
                            narrow.integer(k, "list length")};

    const auto file = destination.open(".bin", (2 + 2 * entries_of(header)) * word_bytes);
    write_words(*file, 0, sizes);
    for_each_batch(result, [&](RowRange range, const StoredLists& lists) {
        std::vector<int32_t> rows(lists.neighbors.size());
        std::vector<float> distances(rows.size());
        for (size_t i = 0; i < rows.size(); ++i) {
            rows[i] = narrow.row(lists.neighbors[i]);
            distances[i] = narrow.distance(big_ann_distance(header.question.metric, lists.distances[i]));
        }
        write_words(*file, 2 + range.begin * k, rows);
        write_words(*file, 2 + (header.queries() + range.begin) * k, distances);
        destination.report(share_of(range.end, header.queries()));
    });
    file->commit();
}

void export_ivecs(const ResultReader& result, const Destination& destination) {
    const ResultHeader& header = result.header();
    const Narrower narrow(result, "ivecs");
    const int32_t k = narrow.integer(header.question.k, "list length");

    const auto file =
        destination.open(".ivecs", (entries_of(header) + static_cast<double>(header.queries())) * word_bytes);
    for_each_batch(result, [&](RowRange range, const StoredLists& lists) {
        std::vector<int32_t> words;
        words.reserve(lists.neighbors.size() + range.size());
        for (int64_t list = 0; list < range.size(); ++list) {
            words.push_back(k);
            for (int64_t i = 0; i < k; ++i) words.push_back(narrow.row(lists.neighbors[list * k + i]));
        }
        write_words(*file, range.begin * (header.question.k + 1), words);
        destination.report(share_of(range.end, header.queries()));
    });
    file->commit();
}

}  // namespace knn
