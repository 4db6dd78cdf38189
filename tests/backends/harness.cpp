#include "tests/backends/harness.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "core/reference.hpp"
#include "core/units.hpp"

namespace knn::test {
namespace {

std::string fingerprint(RowsView rows) {
    const std::string_view bytes(reinterpret_cast<const char*>(rows.data), rows.bytes());
    return fmt::format("{}x{} {} {}", rows.rows, rows.columns, element_name(rows.type),
                       std::hash<std::string_view>{}(bytes));
}

std::string describe(const Problem& problem, const Sizes& sizes) {
    return fmt::format("{}, k={}, {} {} rows, {} {} queries, {} columns; batches of {}, chunks of {}, {} {}",
                       metric_name(problem.question.metric), problem.question.k, problem.train.rows(),
                       element_name(problem.train.type()), problem.queries.rows(),
                       element_name(problem.queries.type()), problem.train.columns(), sizes.batch_rows,
                       sizes.chunk_rows, sizes.resident ? "resident in" : "streamed through",
                       sizes.device_rows);
}

Table strided_sample(const Table& train) {
    const int64_t rows = std::min<int64_t>(train.rows(), train.columns() > 1000 ? 3 : 33);
    return {train.type(), rows, train.columns(),
            [&](int64_t row, int64_t column) { return train.at(row * train.rows() / rows, column); }};
}

/// The lists of `batch`, without what the limits exclude.
std::vector<Neighbor> wanted_lists(const Problem& problem, RowRange rows, RowRange batch,
                                   std::span<const Neighbor> limits) {
    const int64_t k = problem.question.k;
    const std::vector<Neighbor>& all = expected_lists(problem, rows);
    std::vector<Neighbor> lists(all.begin() + batch.begin * k, all.begin() + batch.end * k);
    for (int64_t i = 0; i < std::ssize(limits) * k; ++i) {
        if (!(lists[i] < limits[i / k])) lists[i] = no_neighbor();
    }
    return lists;
}

}  // namespace

Problem random_problem(Question question, int64_t rows, int64_t queries, int64_t columns, ElementType type) {
    return {std::move(question), random_rows(type, rows, columns, 1), random_rows(type, queries, columns, 2)};
}

TestRun::TestRun(const Problem& problem, RowRange rows, int64_t chunk_rows)
    : problem_(problem),
      rows_(rows),
      chunk_rows_(std::min(chunk_rows, rows.size())),
      next_row_(rows.begin),
      own_buffer_(chunk_rows_ * problem.train.view().row_bytes()),
      buffer_(own_buffer_.data()) {}

std::optional<Chunk> TestRun::next() {
    std::fill_n(buffer_, own_buffer_.size(), std::byte{0xff});
    const RowRange range{next_row_, std::min(next_row_ + chunk_rows_, rows_.end)};
    if (range.empty()) return std::nullopt;
    if (failing_row_ && *failing_row_ < range.end) throw std::range_error("the reader failed");
    RowsView rows = problem_.train_rows(range);
    std::copy_n(rows.data, rows.bytes(), buffer_);
    rows.data = buffer_;
    next_row_ = range.end;
    return Chunk{rows, range.begin};
}

const std::vector<Neighbor>& expected_lists(const Problem& problem, RowRange rows) {
    static std::map<std::string, std::vector<Neighbor>> answers;
    const Question question = problem.question;
    std::vector<Neighbor>& answer =
        answers[fmt::format("{} {} {} {} {} {} {} {}", metric_name(question.metric), question.box, question.k,
                            question.exclude_self, rows.begin, fingerprint(problem.train_rows(rows)),
                            problem.first_query, fingerprint(problem.queries.view()))];
    if (answer.empty()) {
        std::vector<int64_t> numbers(problem.queries.rows());
        std::iota(numbers.begin(), numbers.end(), problem.first_query);
        ReferenceSearch search(question, problem.queries.view(), numbers);
        search.add(problem.train_rows(rows), rows.begin, std::min(omp_get_num_procs(), 8));
        answer = search.lists();
    }
    return answer;
}

testing::AssertionResult same_lists(std::span<const Neighbor> actual, std::span<const Neighbor> expected,
                                    int64_t k) {
    if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
        if (actual[i].row == expected[i].row &&
            std::bit_cast<uint64_t>(actual[i].key) == std::bit_cast<uint64_t>(expected[i].key)) {
            continue;
        }
        return testing::AssertionFailure()
               << fmt::format("entry {} of list {} is row {} with key {}, and should be row {} with key {}",
                              i % k, i / k, actual[i].row, actual[i].key, expected[i].row, expected[i].key);
    }
    return testing::AssertionSuccess();
}

std::vector<Neighbor> stale_lists(int64_t queries, int64_t k) {
    return std::vector<Neighbor>(queries * k, {-1e308, -7});
}

Sizes BackendTest::configure(const Problem& problem, const Feed& feed) {
    const Footprint footprint = backend().footprint(with_method(problem.shape()));
    Sizes sizes{
        .batch_rows = feed.batch_rows > 0 ? feed.batch_rows : problem.queries.rows(),
        .chunk_rows = feed.chunk_rows > 0 ? feed.chunk_rows : std::max<int64_t>(problem.train.rows(), 1),
        .resident = feed.device_multiples == 0};
    int64_t multiples = feed.device_multiples;
    for (int64_t run = 0; sizes.resident && run < feed.runs; ++run) {
        multiples +=
            divide_up(even_part(problem.rows(), feed.runs, run).size(), footprint.device_row_multiple);
    }
    if (footprint.device_bytes_per_row > 0 || footprint.host_bytes_per_row > 0) {
        sizes.device_rows = std::max<int64_t>(multiples, 2) * footprint.device_row_multiple;
    }
    const Table sample = strided_sample(problem.train);
    backend().configure(with_method(problem.shape()), sizes, feed.sample.value_or(sample.view()));
    return sizes;
}

BackendTest::Totals BackendTest::expect_exact(const Problem& problem, const Feed& feed,
                                              std::span<const Neighbor> limits) {
    const Sizes sizes = configure(problem, feed);
    SCOPED_TRACE(describe(problem, sizes));
    const int64_t k = problem.question.k;
    Totals totals;
    for (int64_t begin = 0; begin < problem.queries.rows(); begin += sizes.batch_rows) {
        const RowRange batch{begin, std::min(begin + sizes.batch_rows, problem.queries.rows())};
        const auto batch_limits = limits.empty() ? limits : limits.subspan(begin, batch.size());
        for (int64_t index = 0; index < feed.runs; ++index) {
            TestRun run(problem, even_part(problem.rows(), feed.runs, index), sizes.chunk_rows);
            std::vector<Neighbor> lists = stale_lists(batch.size(), k);
            std::vector<Neighbor> announced = lists;
            ScanRequest request{
                {problem.queries.view().slice(batch), problem.first_query + begin}, batch_limits, lists};
            request.announce = [&](RowRange some) {
                std::copy_n(&lists[some.begin * k], some.size() * k, &announced[some.begin * k]);
            };
            const ScanOutcome outcome = backend().scan(request, run);
            const size_t entries = outcome.announced_lists * k;
            EXPECT_TRUE(same_lists(std::span(announced).first(entries), std::span(lists).first(entries), k));
            EXPECT_EQ(outcome.finished, run.rows());
            EXPECT_TRUE(same_lists(lists, wanted_lists(problem, run.rows(), batch, batch_limits), k))
                << "in run " << index << " of the batch at " << begin << ", with " << backend().filter_name();
            totals.reranked_pairs += outcome.reranked_pairs;
            totals.pruned_pairs += outcome.pruned_pairs;
            totals.rows_read += run.rows_read();
        }
    }
    return totals;
}

}  // namespace knn::test
