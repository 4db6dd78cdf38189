// What only the CPU back end promises.

#include <gtest/gtest.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/selection.hpp"
#include "core/error.hpp"
#include "core/ordinal.hpp"
#include "core/reference.hpp"
#include "kernels/cpu/kernels.hpp"
#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

/// Searches in one chunk, checks the answer, and returns the number of pairs re-ranked.
int64_t search(Backend& backend, const Problem& problem) {
    backend.configure(problem.shape(), {problem.queries.rows(), problem.train.rows()}, problem.train.view());
    TestRun run(problem, problem.rows(), problem.train.rows());
    std::vector<Neighbor> lists = stale_lists(problem.queries.rows(), problem.question.k);
    const ScanOutcome outcome = backend.scan({problem.batch(), {}, lists}, run);
    EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), problem.question.k));
    return outcome.reranked_pairs;
}

TEST(CpuBackend, TheDataChoosesTheFilter) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(2);
    const std::string set = cpu_instruction_sets().front();
    search(*backend, random_problem({Metric::euclidean, 5}, 4000, 200, 32));
    EXPECT_EQ(backend->filter_name(), (set == "scalar" ? "float32 " : "int8 ") + set);

    const TrainAndQueries clusters = hard_rows("tight far clusters", 4000, 200, 32);
    const int64_t reranked = search(*backend, {{Metric::euclidean, 5}, clusters.train, clusters.queries});
    EXPECT_EQ(backend->filter_name(), "float32 difference " + set);
    // Only the pilots pay for the blunt filters, under which every query re-ranks its whole cluster.
    EXPECT_LT(reranked, 200 * 4000 / 3 / 3);
}

TEST(CpuBackend, AnyThreadCountGivesTheSameBits) {
    for (const int threads : {1, 5, 16}) {
        const std::unique_ptr<Backend> backend = make_cpu_backend(threads);
        for (const int64_t queries : {1, 20, 130}) {
            const Table rows = random_rows(ElementType::int8, 1000000 / (queries + 9), 40, 1);
            search(*backend, {{Metric::manhattan, 30, true}, rows, rows.slice({0, queries})});
            search(*backend, {{Metric::euclidean, 30, true}, rows, rows.slice({0, queries})});
        }
    }
}

/// Whole and half blocks of the largest products, of both signs, are what could overflow a 16-bit sum.
TEST(CpuBackend, ByteSumsNeverOverflow) {
    const auto patterns = [](int64_t rows, uint64_t seed) {
        Random random(seed);
        uint64_t active = 0;
        uint64_t signs = 0;
        return Table(ElementType::float32, rows, 150, [&](int64_t, int64_t column) {
            if (column == 0) {
                active = ~uint64_t{0} >> random.below(64);
                signs = std::array{uint64_t{0}, ~uint64_t{0}, 0x5555555555555555U, 0x3333333333333333U}.at(
                    random.below(4));
            }
            const auto bit = [&](uint64_t bits) { return static_cast<double>(bits >> (column % 64) & 1U); };
            return bit(active) * (1 - 2 * bit(signs)) * (1 + 0.01 * random.uniform());
        });
    };
    for (const std::string& set : cpu_instruction_sets()) {
        const std::unique_ptr<Backend> backend = make_cpu_backend(1, {set, CpuFilter::int8});
        for (const Metric metric : {Metric::euclidean, Metric::inner_product}) {
            search(*backend, {{metric, 3}, patterns(400, 1), patterns(150, 2)});
        }
    }
}

TEST(CpuBackend, TheScreenKeepsARowUnderItsOwnKeyAndDropsItUnderALowerOne) {
    Random random(1);
    for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
        for (int i = 0; i < 3000; ++i) {
            // From squares that vanish in float32 to differences that overflow it.
            const int exponent = i % 2 == 0 ? 0 : static_cast<int>(random.below(277)) - 150;
            const Table rows(ElementType::float32, 2, 1 + random.below(i % 50 == 0 ? 5000 : 100),
                             [&](int64_t row, int64_t) {
                                 return std::ldexp(
                                     i % 3 == 0 ? 1.1 - 3.0 * static_cast<double>(row) : random.normal(),
                                     exponent);
                             });
            const double key =
                reference_search({.k = 1}, rows.view().slice({1, 2}), rows.view().slice({0, 1}))[0].key;
            std::array<int32_t, 1> row{1};
            ASSERT_EQ(kernels.screen(rows.view().row(0), rows.view(), row, key), 1) << kernels.name << i;
            if (exponent != 0) continue;
            ASSERT_EQ(kernels.screen(rows.view().row(0), rows.view(), row, 0.99 * key), 0)
                << kernels.name << i;
        }
    }
}

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#if __GLIBC_PREREQ(2, 33)
TEST(CpuBackend, TheFootprintCoversWhatIsAllocated) {
    const auto allocated = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
    for (const int64_t columns : {int64_t{1}, int64_t{100}, int64_t{32768}, max_columns}) {
        for (const int64_t k : {1, 100000}) {
            for (const Sizes sizes : {Sizes{1, 1}, Sizes{500, 300}}) {
                const std::unique_ptr<Backend> backend = make_cpu_backend(4);
                const Shape shape{{Metric::cosine, k}, columns};
                const Footprint footprint = backend->footprint(shape);
                const int64_t before = allocated();
                backend->configure(shape, sizes, {.columns = columns});
                const int64_t page_rounding = 32 * 4096;
                EXPECT_LE(allocated() - before - page_rounding,
                          footprint.host_fixed_bytes + sizes.batch_rows * footprint.host_bytes_per_query +
                              sizes.chunk_rows * footprint.host_bytes_per_chunk_row);
                EXPECT_LT(footprint.host_fixed_bytes, 24 << 20);
            }
        }
    }
}
#endif
#endif

TEST(CpuBackend, RefusesAnInstructionSetThatIsNotThere) {
    EXPECT_THROW(make_cpu_backend(1, {.instruction_set = "mmx"}), Error);
}

TEST(CpuBackend, SelectsTheKthSmallest) {
    Random random(1);
    std::vector<float> values{INFINITY, -INFINITY, 0, 0, 1e-45F, INFINITY};
    while (values.size() < 100) values.push_back(static_cast<float>(std::rint(random.normal() * 30)));
    std::vector<int32_t> ordinals(values.size());
    std::ranges::transform(values, ordinals.begin(), to_ordinal);
    std::ranges::sort(values);
    for (int64_t k = 1; k <= std::ssize(values); ++k) {
        EXPECT_EQ(from_ordinal(cpu::kth_smallest(ordinals, k)), values[k - 1]) << k;
    }
}

}  // namespace
}  // namespace knn::test
