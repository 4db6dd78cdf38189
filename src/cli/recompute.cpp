#include "cli/recompute.hpp"

#include <algorithm>
#include <numeric>

#include "core/lens.hpp"
#include "core/merge.hpp"
#include "core/reference.hpp"
#include "core/validate.hpp"

namespace knn::cli {
namespace {

constexpr int64_t chunk_bytes = 8 * mebibyte;
constexpr int64_t entry_bytes = sizeof(Neighbor);

/// Those with these ascending numbers, as a Lens shows them.
RowsView read_valid_rows(Metric metric, const RowSource& source, const std::vector<int64_t>& numbers,
                         std::byte* out, int threads) {
    const Lens lens(source, metric, {&numbers});
    lens.read({0, lens.rows()}, out, threads);
    const RowsView rows{out, lens.rows(), lens.columns(), lens.type()};
    std::vector<double> values(lens.columns());
    for (int64_t i = 0; i < rows.rows; ++i) {
        widen(rows.row(i), rows.type, values);
        if (!is_valid_row(searched_metric(metric), values))
            throw explain_invalid_row(metric, source, numbers[i]);
    }
    return rows;
}

/// Calls `use` with the places of each stretch of consecutive numbers.
void for_each_run(std::span<const int64_t> numbers, RowRange places,
                  const std::function<void(RowRange)>& use) {
    for (int64_t begin = places.begin, end = begin; begin < places.end; begin = end) {
        for (++end; end < places.end && numbers[end] == numbers[end - 1] + 1;) ++end;
        use({begin, end});
    }
}

/// The numbers of those rows that the job does not skip.
std::vector<int64_t> kept_rows(const Job& job, const RowSource& source, RowRange range, int threads) {
    std::vector<int64_t> kept(job.goal.skip_invalid ? 0 : range.size());
    std::iota(kept.begin(), kept.end(), range.begin);
    if (job.goal.skip_invalid) list_kept_rows(source, job.question.metric, range, threads, kept);
    return kept;
}

/// Where each rank's even part of `count` items lies in a buffer of them all.
std::vector<Extent> parts_of(const Group& group, int64_t count, int64_t item_bytes) {
    std::vector<int64_t> sizes(group.size());
    for (int rank = 0; rank < group.size(); ++rank) {
        sizes[rank] = even_part({0, count}, group.size(), rank).size() * item_bytes;
    }
    return Group::packed(sizes);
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

Recomputer::Recomputer(const Group& group, const Job& job, std::span<const int64_t> numbers, int threads,
                       ProgressCallback progress)
    : group_(group),
      job_(job),
      queries_(std::ssize(numbers)),
      threads_(threads),
      progress_(std::move(progress)) {
    std::vector<int64_t> is_kept(queries_);
    group.agree([&] {
        for_each_run(numbers, even_part({0, queries_}, group.size(), group.rank()), [&](RowRange run) {
            const RowRange rows{numbers[run.begin], numbers[run.begin] + run.size()};
            for (const int64_t row : kept_rows(job, job.queries, rows, threads))
                is_kept[run.begin + row - rows.begin] = 1;
        });
    });
    group.reduce(Reduction::max, is_kept);
    for (int64_t place = 0; place < queries_; ++place) {
        if (is_kept[place] == 0) continue;
        places_.push_back(place);
        numbers_.push_back(numbers[place]);
    }

    const Metric metric = job.question.metric;
    const int64_t row_bytes = Lens(job.queries, metric).row_bytes();
    group.agree([&] {
        rows_.resize(numbers_.size() * row_bytes);
        const RowRange own = even_part({0, std::ssize(numbers_)}, group.size(), group.rank());
        read_valid_rows(metric, job.queries, {numbers_.begin() + own.begin, numbers_.begin() + own.end},
                        rows_.data() + own.begin * row_bytes, threads);
    });
    group.all_gather_in_place(rows_.data(), parts_of(group, std::ssize(numbers_), row_bytes));
}

void Recomputer::for_each_pair(const PairUser& use, const std::function<void(RowRange)>& before) const {
    group_.agree([&] {
        const Metric metric = job_.question.metric;
        Question question = job_.question;
        question.metric = searched_metric(metric);
        question.k = 1;
        std::vector<int32_t> groups;
        for (const int64_t number : numbers_) {
            if (const int32_t* code = job_.query_groups.from(number)) groups.push_back(*code);
        }
        const Lens seen(job_.queries, metric);
        const ReferenceSearch reference(question,
                                        {rows_.data(), std::ssize(numbers_), seen.columns(), seen.type()},
                                        numbers_, std::move(groups));

        const RowRange part = even_part(job_.train_rows(), group_.size(), group_.rank());
        const int64_t row_bytes = Lens(job_.train, metric).row_bytes();
        const int64_t chunk_rows =
            std::min(divide_up(chunk_bytes, row_bytes + int64_t{sizeof(int64_t)}), part.size());
        std::vector<std::byte> chunk(chunk_rows * row_bytes);
        for (int64_t begin = part.begin; begin < part.end; begin += chunk_rows) {
            const RowRange range{begin, std::min(begin + chunk_rows, part.end)};
            if (before) before(range);
            const std::vector<int64_t> kept = kept_rows(job_, job_.train, range, threads_);
            const RowsView rows = read_valid_rows(metric, job_.train, kept, chunk.data(), threads_);
            for_each_run(kept, {0, rows.rows}, [&](RowRange run) {
                reference.for_each_pair(rows.slice(run), kept[run.begin], threads_,
                                        job_.train_groups.from(kept[run.begin]),
                                        [&](int64_t query, Neighbor entry) { use(places_[query], entry); });
            });
            progress_(static_cast<double>(range.end - part.begin) / static_cast<double>(part.size()));
        }
    });
}

std::vector<Neighbor> Recomputer::lists(int64_t k, std::optional<Neighbor> after) const {
    std::vector<Neighbor> heaps(queries_ * k, no_neighbor());
    const auto heap_of = [&](int64_t query) { return std::span(heaps).subspan(query * k, k); };
    for_each_pair([&](int64_t query, Neighbor entry) {
        const std::span heap = heap_of(query);
        if (!(entry < heap.front()) || (after && !(*after < entry))) return;
        std::pop_heap(heap.begin(), heap.end());
        heap.back() = entry;
        std::push_heap(heap.begin(), heap.end());
    });
    for (int64_t query = 0; query < queries_; ++query)
        std::sort_heap(heap_of(query).begin(), heap_of(query).end());
    return merge_across_ranks(group_, heaps, k);
}

}  // namespace knn::cli
