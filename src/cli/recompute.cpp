#include "cli/recompute.hpp"

#include <algorithm>

#include "core/merge.hpp"
#include "core/reference.hpp"
#include "core/validate.hpp"

namespace knn::cli {
namespace {

constexpr int64_t batch_bytes = 64 * mebibyte;
constexpr int64_t chunk_bytes = 8 * mebibyte;
constexpr int64_t entry_bytes = sizeof(Neighbor);

RowsView read_valid_rows(Metric metric, const RowSource& source, RowRange range, std::byte* out,
                         int threads) {
    source.read(range, out, threads);
    const RowsView rows{out, range.size(), source.columns(), source.type()};
    std::vector<double> values(source.columns());
    for (int64_t i = 0; i < rows.rows; ++i) {
        widen(rows.row(i), rows.type, values);
        if (!is_valid_row(metric, values)) throw explain_invalid_row(metric, source, range.begin + i);
    }
    return rows;
}

/// Where each rank's even part of `count` items lies in a buffer of them all.
std::vector<Extent> parts_of(const Group& group, int64_t count, int64_t item_bytes) {
    std::vector<int64_t> sizes(group.size());
    for (int rank = 0; rank < group.size(); ++rank) {
        sizes[rank] = even_part({0, count}, group.size(), rank).size() * item_bytes;
    }
    return Group::packed(sizes);
}

std::vector<std::byte> share_queries(const Group& group, Metric metric, const RowSource& queries,
                                     std::span<const int64_t> numbers, int threads) {
    std::vector<std::byte> rows(numbers.size() * queries.row_bytes());
    const RowRange own = even_part({0, std::ssize(numbers)}, group.size(), group.rank());
    group.agree([&] {
        for (int64_t first = own.begin, last = first; first < own.end; first = ++last) {
            while (last + 1 < own.end && numbers[last + 1] == numbers[last] + 1) ++last;
            read_valid_rows(metric, queries, {numbers[first], numbers[last] + 1},
                            rows.data() + first * queries.row_bytes(), threads);
        }
    });
    group.all_gather_in_place(rows.data(), parts_of(group, std::ssize(numbers), queries.row_bytes()));
    return rows;
}

std::vector<Neighbor> merge_across_ranks(const Group& group, const std::vector<Neighbor>& lists, int64_t k) {
    const std::vector<Extent> sent = parts_of(group, std::ssize(lists) / k, k * entry_bytes);
    const int64_t own_entries = sent[group.rank()].bytes / entry_bytes;
    std::vector<Neighbor> received(own_entries * group.size());
    group.all_to_all(reinterpret_cast<const std::byte*>(lists.data()), sent,
                     reinterpret_cast<std::byte*>(received.data()),
                     Group::packed(std::vector<int64_t>(group.size(), own_entries * entry_bytes)));

    std::vector<Neighbor> merged(own_entries, no_neighbor());
    merge_lists_into(merged, received, k);
    return merged;
}

}  // namespace

int64_t recompute_batch_rows(const Question& question, int64_t columns) {
    // A query is held as stored and as float64; its list as a heap, sorted, received and merged.
    constexpr int64_t bookkeeping_bytes = 128;
    return divide_up(batch_bytes, 16 * columns + 4 * question.k * entry_bytes + bookkeeping_bytes);
}

std::vector<Neighbor> recompute(const Group& group, const Question& question, const RowSource& train,
                                RowRange train_rows, const RowSource& queries,
                                std::span<const int64_t> numbers, int threads,
                                const std::function<void(double)>& progress) {
    const std::vector<std::byte> batch = share_queries(group, question.metric, queries, numbers, threads);
    std::vector<Neighbor> lists;
    group.agree([&] {
        ReferenceSearch reference(question,
                                  {batch.data(), std::ssize(numbers), queries.columns(), queries.type()},
                                  {numbers.begin(), numbers.end()});
        const RowRange part = even_part(train_rows, group.size(), group.rank());
        const int64_t chunk_rows = std::min(divide_up(chunk_bytes, train.row_bytes()), part.size());
        std::vector<std::byte> chunk(chunk_rows * train.row_bytes());
        for (int64_t begin = part.begin; begin < part.end; begin += chunk_rows) {
            const RowRange range{begin, std::min(begin + chunk_rows, part.end)};
            reference.add(read_valid_rows(question.metric, train, range, chunk.data(), threads), begin,
                          threads);
            progress(static_cast<double>(range.end - part.begin) / static_cast<double>(part.size()));
        }
        lists = reference.lists();
    });
    return merge_across_ranks(group, lists, question.k);
}

}  // namespace knn::cli
