#pragma once

// One suite for every back end: each is driven through the Backend interface and compared with the reference.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "scan/backend.hpp"
#include "tests/support/data.hpp"

namespace knn::test {

struct BackendVariant {
    std::string name;
    std::function<std::unique_ptr<Backend>()> make;
    /// For a variant whose device may be missing: the variable that makes that a failure, if it is 1.
    const char* required_by = nullptr;
    bool has_filter = true;
    bool has_device = false;
    Method method = Method::filter;
};

void PrintTo(const BackendVariant& variant, std::ostream* out);

struct Problem {
    Question question;
    Table train;
    Table queries;
    /// The numbers of the first training row and of the first query.
    int64_t first_row = 0;
    int64_t first_query = 0;

    [[nodiscard]] Shape shape() const { return {question, train.columns(), train.type(), queries.type()}; }
    [[nodiscard]] RowRange rows() const { return {first_row, first_row + train.rows()}; }
    [[nodiscard]] Batch batch() const { return {queries.view(), first_query}; }
    [[nodiscard]] RowsView train_rows(RowRange range) const {
        return train.view().slice({range.begin - first_row, range.end - first_row});
    }
};

Problem random_problem(Question question, int64_t rows, int64_t queries, int64_t columns,
                       ElementType type = ElementType::float32);

/// How a problem is fed to the back end.
struct Feed {
    /// 0 means all at once.
    int64_t batch_rows = 0;
    int64_t chunk_rows = 0;
    int64_t runs = 1;
    /// Sizes::device_rows in units of Footprint::device_row_multiple. 0 makes every run resident.
    int64_t device_multiples = 0;
    /// Replaces the sample of the training rows.
    std::optional<RowsView> sample;
};

/// Serves chunks from one buffer that it spoils at each call, so a back end that keeps one is found out.
class TestRun final : public ChunkRun {
public:
    TestRun(const Problem& problem, RowRange rows, int64_t chunk_rows);

    [[nodiscard]] RowRange rows() const override { return rows_; }
    void skip(int64_t rows) override { next_row_ += skipped_ = rows; }
    std::optional<Chunk> next() override;

    [[nodiscard]] int64_t rows_read() const { return next_row_ - rows_.begin - skipped_; }
    /// Makes next() throw std::range_error in place of the chunk that holds this row.
    void fail_at(int64_t row) { failing_row_ = row; }
    void use_buffer(std::byte* buffer) { buffer_ = buffer; }

private:
    const Problem& problem_;
    RowRange rows_;
    int64_t chunk_rows_;
    int64_t next_row_;
    int64_t skipped_ = 0;
    std::optional<int64_t> failing_row_;
    std::vector<std::byte> own_buffer_;
    std::byte* buffer_;
};

/// The reference's lists for all queries among `rows`. Each is computed once, whatever the back ends tested.
const std::vector<Neighbor>& expected_lists(const Problem& problem, RowRange rows);

/// Compares bits, and describes the first difference.
testing::AssertionResult same_lists(std::span<const Neighbor> actual, std::span<const Neighbor> expected,
                                    int64_t k);

/// Lists full of entries that would win if a back end did not overwrite them.
std::vector<Neighbor> stale_lists(int64_t queries, int64_t k);

class BackendTest : public testing::TestWithParam<BackendVariant> {
protected:
    /// Skips a variant whose device is missing, unless it is required.
    void SetUp() override;

    [[nodiscard]] Backend& backend() const { return *backend_; }

    [[nodiscard]] static Shape with_method(Shape shape) {
        shape.method = GetParam().method;
        return shape;
    }

    Sizes configure(const Problem& problem, const Feed& feed = {});

    struct Totals {
        int64_t reranked_pairs = 0;
        int64_t pruned_pairs = 0;
        int64_t rows_read = 0;
    };

    /// Configures, scans every run for every batch, and checks each scan. `limits` is empty or one a query.
    Totals expect_exact(const Problem& problem, const Feed& feed = {}, std::span<const Neighbor> limits = {});

private:
    Backend* backend_ = nullptr;
};

/// Only the variants of one method.
class FilterTest : public BackendTest {};
class TreeTest : public BackendTest {};

}  // namespace knn::test
