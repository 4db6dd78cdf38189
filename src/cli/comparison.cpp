#include "cli/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "cli/recompute.hpp"
#include "cluster/spread_engine.hpp"
#include "core/distance.hpp"

namespace knn::cli {
namespace {

constexpr int64_t batch_bytes = 64 * mebibyte;
/// An entry is held in a heap, received, merged, and as it is stored.
constexpr int64_t compared_entry_bytes = 4 * sizeof(Neighbor);

/// One query from each of `sample` equal stretches, so that no part of the result goes unseen. The choice is
/// the same on every rank and in every run.
class Sampler {
public:
    Sampler(RowRange queries, int64_t sample) : queries_(queries), sample_(sample) {}

    std::vector<int64_t> next(int64_t count) {
        std::vector<int64_t> numbers(count);
        for (int64_t& number : numbers) {
            const RowRange stretch = even_part(queries_, sample_, taken_++);
            number = stretch.begin + static_cast<int64_t>(random_() % stretch.size());
        }
        return numbers;
    }

private:
    RowRange queries_;
    int64_t sample_;
    int64_t taken_ = 0;
    std::mt19937_64 random_;
};

class Comparison {
public:
    Comparison(const Group& group, const ResultReader& result, const Job& job, int64_t sample, int threads,
               const ProgressCallback& progress)
        : group_(group),
          result_(result),
          job_(job),
          sample_(sample),
          threads_(threads),
          progress_(progress) {}

    Differences run() {
        const Aim aim = job_.goal.aim;
        const bool unites = aim == Aim::components && sample_ == job_.query_rows().size();
        group_.agree([&] { parents_.resize(unites ? sample_ : 0); });
        std::iota(parents_.begin(), parents_.end(), 0);

        // A query is held as stored and as float64.
        constexpr int64_t bookkeeping_bytes = 256;
        const int64_t answers = std::max(job_.question.k, std::ssize(job_.goal.radii));
        const int64_t batch_rows = divide_up(
            batch_bytes, 16 * job_.train.columns() + answers * compared_entry_bytes + bookkeeping_bytes);
        Sampler sampler(job_.query_rows(), sample_);
        while (done_ < sample_) {
            const std::vector<int64_t> numbers = sampler.next(std::min(batch_rows, sample_ - done_));
            if (aim == Aim::nearest) check_nearest(numbers);
            if (aim == Aim::pairs) check_within(numbers);
            if (aim == Aim::counts) check_counts(numbers);
            if (aim == Aim::components) unites ? unite(numbers) : check_neighbors_labels(numbers);
        }
        if (unites) check_all_labels();
        return differences_;
    }

private:
    using Numbers = std::span<const int64_t>;

    /// The next queries of the sample.
    Recomputer take(Numbers numbers) {
        const auto before = static_cast<double>(std::exchange(done_, done_ + std::ssize(numbers)));
        return {group_, job_, numbers, threads_, [this, before](double share) {
                    if (progress_)
                        progress_(std::lerp(before, static_cast<double>(done_), share) /
                                  static_cast<double>(sample_));
                }};
    }

    /// A query's row of the result.
    [[nodiscard]] RowRange place_of(int64_t number) const {
        return {number - job_.query_rows().begin, number - job_.query_rows().begin + 1};
    }

    [[nodiscard]] RowRange entries_of(int64_t number) const {
        const std::vector<int64_t> offsets = result_.offsets(place_of(number));
        return {offsets[0], offsets[1]};
    }

    /// Each rank judges its even part of so many queries. `fault_of` says what is wrong with one, or nothing.
    void judge(int64_t queries,
               const std::function<std::string(int64_t query, int64_t among_own)>& fault_of) {
        const RowRange own = even_part({0, queries}, group_.size(), group_.rank());
        Differences found;
        group_.agree([&] {
            for (int64_t query = own.begin; query < own.end; ++query) {
                std::string fault = fault_of(query, query - own.begin);
                if (!fault.empty() && found.count++ == 0) found.first = std::move(fault);
            }
        });
        differences_.count += group_.reduce(Reduction::sum, found.count);
        for (const std::string& first : group_.all_gather(found.first)) {
            if (differences_.first.empty()) differences_.first = first;
        }
    }

    /// `expected` are the entries of a stored list from place `first` on, with padding beyond its end.
    [[nodiscard]] std::string list_fault(int64_t number, int64_t first,
                                         std::span<const Neighbor> expected) const {
        const RowRange list = entries_of(number);
        const int64_t length = std::min(list.size() - first, std::ssize(expected));
        const StoredEntries stored = result_.read_entries({list.begin + first, list.begin + first + length});
        for (int64_t i = 0; i < length; ++i) {
            const int64_t row = stored_row(expected[i]);
            const double distance = distance_of_key(job_.question.metric, expected[i].key);
            if (stored.neighbors[i] == row && (row >= 0 || job_.goal.aim == Aim::nearest) &&
                std::bit_cast<uint64_t>(stored.distances[i]) == std::bit_cast<uint64_t>(distance)) {
                continue;
            }
            return fmt::format("entry {} of query {} is row {} at distance {}, where the reference finds {}",
                               first + i, number, stored.neighbors[i], stored.distances[i],
                               row < 0 ? "no more" : fmt::format("row {} at {}", row, distance));
        }
        if (length == std::ssize(expected) || expected[length] == no_neighbor()) return "";
        return fmt::format("the list of query {} ends after {} entries, where the reference finds row {}",
                           number, list.size(), expected[length].row);
    }

    void check_nearest(Numbers numbers) {
        const int64_t k = job_.question.k;
        const std::vector<Neighbor> lists = take(numbers).lists(k, std::nullopt);
        judge(std::ssize(numbers), [&](int64_t query, int64_t own) {
            return list_fault(numbers[query], 0,
                              std::span(lists).subspan(own * k, k).last(result_.header().list_length()));
        });
    }

    /// A list is the first so many nearest, if there is no more after those. One that is too long to hold is
    /// checked a page at a time.
    void check_within(Numbers numbers) {
        std::vector<int64_t> wanted;
        group_.agree([&] {
            for (const int64_t number : numbers) wanted.push_back(entries_of(number).size() + 1);
        });
        const int64_t most_entries = batch_bytes / compared_entry_bytes;
        // One rank receives a query's entries from all.
        const int64_t page_entries = divide_up(most_entries, group_.size());
        for (int64_t begin = 0, end = 0; begin < std::ssize(numbers); begin = end) {
            int64_t longest = wanted[end++];
            while (end < std::ssize(numbers) &&
                   std::max(longest, wanted[end]) <= std::min(page_entries, most_entries / (end + 1 - begin)))
                longest = std::max(longest, wanted[end++]);
            const Recomputer recomputer = take(numbers.subspan(begin, end - begin));
            const int64_t earlier = differences_.count;
            std::optional<Neighbor> after;
            for (int64_t first = 0; first < longest && differences_.count == earlier; first += page_entries) {
                const int64_t k = std::min(page_entries, longest - first);
                const std::vector<Neighbor> lists = recomputer.lists(k, after);
                judge(end - begin, [&](int64_t query, int64_t own) {
                    return list_fault(numbers[begin + query], first, std::span(lists).subspan(own * k, k));
                });
                after = std::ranges::min(
                    group_.all_gather_values(lists.empty() ? no_neighbor() : lists.back()), std::less{});
            }
        }
    }

    void check_counts(Numbers numbers) {
        const std::vector<double>& radii = job_.goal.radii;
        std::vector<int64_t> counts(numbers.size() * radii.size());
        take(numbers).for_each_pair([&](int64_t query, Neighbor entry) {
            const double distance = distance_of_key(job_.question.metric, entry.key);
            for (size_t i = 0; i < radii.size(); ++i)
                counts[query * radii.size() + i] += distance <= radii[i] ? 1 : 0;
        });
        group_.reduce(Reduction::sum, counts);
        judge(std::ssize(numbers), [&](int64_t query, int64_t /*own*/) {
            const std::vector<int64_t> stored = result_.read_numbers(place_of(numbers[query]));
            for (size_t i = 0; i < radii.size(); ++i) {
                const int64_t count = counts[query * radii.size() + i];
                if (stored[i] == count) continue;
                return fmt::format("query {} has {} rows within {}, where the reference finds {}",
                                   numbers[query], stored[i], radii[i], count);
            }
            return std::string();
        });
    }

    [[nodiscard]] int64_t label_of(int64_t row) const { return result_.read_numbers(place_of(row)).front(); }

    void check_neighbors_labels(Numbers numbers) {
        const RowRange rows = job_.train_rows();
        std::vector<int64_t> labels;
        group_.agree([&] {
            for (const int64_t number : numbers) labels.push_back(label_of(number));
        });
        // For each query: how many neighbours it has, the lowest, and one that has another label.
        std::vector<int64_t> counts(numbers.size());
        std::vector<int64_t> lowest(numbers.begin(), numbers.end());
        std::vector<int64_t> strangers(numbers.size(), -1);
        RowRange chunk;
        std::vector<int64_t> chunk_labels;
        take(numbers).for_each_pair(
            [&](int64_t query, Neighbor entry) {
                ++counts[query];
                lowest[query] = std::min(lowest[query], entry.row);
                if (chunk_labels[entry.row - chunk.begin] != labels[query]) strangers[query] = entry.row;
            },
            [&](RowRange next) {
                chunk = next;
                chunk_labels = result_.read_numbers({next.begin - rows.begin, next.end - rows.begin});
            });
        group_.reduce(Reduction::sum, counts);
        group_.reduce(Reduction::min, lowest);
        group_.reduce(Reduction::max, strangers);
        judge(std::ssize(numbers), [&](int64_t query, int64_t /*own*/) {
            const int64_t row = numbers[query];
            const int64_t label = labels[query];
            if (strangers[query] >= 0)
                return fmt::format("rows {} and {} are neighbours, but differ in their component", row,
                                   strangers[query]);
            const bool is_possible = label == -1          ? counts[query] + 1 < job_.goal.min_size
                                     : counts[query] == 0 ? label == row && job_.goal.min_size == 1
                                                          : rows.begin <= label && label <= lowest[query] &&
                                                                label_of(label) == label;
            return is_possible ? ""
                               : fmt::format("row {}, which has {} neighbours, cannot have the component {}",
                                             row, counts[query], label);
        });
    }

    void unite(Numbers numbers) {
        const int64_t first = job_.train_rows().begin;
        take(numbers).for_each_pair(
            [&, sets = DisjointSets<int64_t>{parents_.data()}](int64_t query, Neighbor entry) {
                sets.unite(numbers[query] - first, entry.row - first);
            });
    }

    void check_all_labels() {
        const int64_t first = job_.train_rows().begin;
        unite_across(group_, parents_);
        label_components(parents_, job_.goal.min_size);
        judge(sample_, [&](int64_t place, int64_t /*own*/) {
            const int64_t stored = label_of(first + place);
            const int64_t label = parents_[place] < 0 ? -1 : first + parents_[place];
            return stored == label ? ""
                                   : fmt::format("row {} has the component {}, where the reference finds {}",
                                                 first + place, stored, label);
        });
    }

    const Group& group_;
    const ResultReader& result_;
    const Job& job_;
    int64_t sample_;
    int threads_;
    const ProgressCallback& progress_;
    /// Queries that have been taken.
    int64_t done_ = 0;
    Differences differences_;
    std::vector<int64_t> parents_;
};

}  // namespace

Differences compare_result(const Group& group, const ResultReader& result, const Job& job, int64_t sample,
                           int threads, const ProgressCallback& progress) {
    return Comparison(group, result, job, sample, threads, progress).run();
}

}  // namespace knn::cli
