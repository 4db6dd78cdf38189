#include "index/chunk_stream.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "backends/cpu/cpu_backend.hpp"
#include "core/error.hpp"
#include "tests/support/data.hpp"
#include "tests/support/probes.hpp"

namespace knn::test {
namespace {

class Chunks : public testing::Test {
protected:
    static Holding plan(int64_t chunk_rows, int64_t ring_chunks) {
        return {.part = {10, 110},
                .sizes = {.chunk_rows = chunk_rows},
                .cached = ring_chunks == 0,
                .ring_chunks = ring_chunks};
    }

    /// Expects the run to bring exactly its rows, in order.
    void drain(ChunkStream& stream, RowRange rows, int64_t chunk_rows) const {
        ChunkStream::Run run(stream, rows);
        int64_t next_row = rows.begin;
        while (const std::optional<Chunk> chunk = run.next()) {
            ASSERT_EQ(chunk->first_row, next_row);
            ASSERT_TRUE(chunk->rows.rows >= 1 && chunk->rows.rows <= chunk_rows);
            // The reader gets its chance to overwrite the chunk, if it is going to.
            std::this_thread::yield();
            ASSERT_EQ(std::memcmp(chunk->rows.data, table.view().row(next_row), chunk->rows.bytes()), 0);
            next_row += chunk->rows.rows;
        }
        EXPECT_EQ(next_row, rows.end);
        EXPECT_FALSE(run.next());
    }

    Table table = random_rows(ElementType::int16, 120, 3, 1);
    ProbeSource source{table.view()};
    std::unique_ptr<Backend> cpu = make_cpu_backend(1);
    ProbeBackend backend{*cpu};
};

TEST_F(Chunks, CoverAnyRun) {
    for (const int64_t chunk_rows : {1, 7, 50, 100}) {
        for (const int64_t ring_chunks : {0, 1, 3, 4}) {
            ChunkStream stream(source, backend, plan(chunk_rows, ring_chunks));
            for (const RowRange rows : {RowRange{33, 71}, {10, 110}, {40, 40}, {109, 110}})
                drain(stream, rows, chunk_rows);
        }
    }
}

TEST_F(Chunks, ArriveWholeAndInOrderFromManyReaders) {
    const Table wide = random_rows(ElementType::uint8, 120, 100'000, 2);
    ProbeSource wide_source(wide.view());
    for (const int64_t ring_chunks : {1, 3, 4}) {
        Holding many_threads = plan(19, ring_chunks);
        many_threads.reader_threads = 5;
        ChunkStream stream(wide_source, backend, many_threads);
        ChunkStream::Run run(stream, {13, 110});
        int64_t next_row = 13;
        while (const std::optional<Chunk> chunk = run.next()) {
            ASSERT_EQ(std::memcmp(chunk->rows.data, wide.view().row(next_row), chunk->rows.bytes()), 0);
            next_row += chunk->rows.rows;
        }
        EXPECT_EQ(next_row, 110);
    }
    EXPECT_EQ(wide_source.rows_read, 3 * 97);
}

TEST_F(Chunks, LendTheirReadersToAnotherSource) {
    const Table wide = random_rows(ElementType::uint8, 40, 100'000, 2);
    ProbeSource other(wide.view());
    Holding many_threads = plan(7, 4);
    many_threads.reader_threads = 5;
    ChunkStream stream(source, backend, many_threads);
    std::vector<std::byte> rows(31 * other.row_bytes());
    other.before_read = [](RowRange piece) {
        if (piece.begin == 3) throw InputError("truncated");
    };
    EXPECT_THROW(stream.read_other(other, {3, 34}, rows.data()), InputError);

    other.before_read = [](RowRange piece) { EXPECT_LE(piece.size(), 7); };
    std::future<void> read = std::async([&] { stream.read_other(other, {3, 34}, rows.data()); });
    drain(stream, {10, 110}, 7);
    read.get();
    EXPECT_EQ(std::memcmp(rows.data(), wide.view().row(3), rows.size()), 0);
}

TEST_F(Chunks, CostNothingUntilAskedFor) {
    ChunkStream stream(source, backend, plan(7, 4));
    EXPECT_EQ(ChunkStream::Run(stream, {10, 110}).rows().size(), 100);
    EXPECT_EQ(source.rows_read, 0);
    EXPECT_EQ(backend.allocated_bytes, 0);

    backend.before_allocate = [caller = std::this_thread::get_id()] {
        EXPECT_NE(std::this_thread::get_id(), caller);
    };
    drain(stream, {10, 24}, 7);
    EXPECT_EQ(backend.allocated_bytes, 2 * (7 * source.row_bytes()));
}

TEST_F(Chunks, AreReadAheadAsFarAsTheRingAllows) {
    ChunkStream stream(source, backend, plan(7, 4));
    std::promise<void> fourth;
    source.before_read = [&](RowRange rows) {
        if (rows.begin == 10 + 3 * 7) fourth.set_value();
    };
    {
        ChunkStream::Run run(stream, {10, 110});
        run.next();
        EXPECT_EQ(fourth.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
    }
    EXPECT_EQ(source.rows_read, 4 * 7);
    source.before_read = [](RowRange) {};
    drain(stream, {10, 110}, 7);
}

TEST_F(Chunks, AreReadOnceWhenCached) {
    ChunkStream stream(source, backend, plan(7, 0));
    for (const RowRange rows : {RowRange{10, 60}, {60, 110}, {10, 60}, {60, 110}}) drain(stream, rows, 7);
    EXPECT_EQ(source.rows_read, 100);
    EXPECT_EQ(backend.allocated_bytes, 100 * source.row_bytes());
}

TEST_F(Chunks, AreCachedInSeveralBlocksWhenThePartIsLarge) {
    // Rows of 4 MiB that differ in their first value, and a chunk size that does not divide a block.
    constexpr int64_t rows = 20;
    std::vector<float> values(rows * max_columns);
    for (int64_t row = 0; row < rows; ++row) values[row * max_columns] = static_cast<float>(row);
    const ProbeSource wide({reinterpret_cast<const std::byte*>(values.data()), rows, max_columns});
    ChunkStream stream(wide, backend, {.part = {1, rows}, .sizes = {.chunk_rows = 3}, .cached = true});
    for (int pass = 0; pass < 2; ++pass) {
        ChunkStream::Run run(stream, {1, rows});
        while (const std::optional<Chunk> chunk = run.next()) {
            EXPECT_EQ(
                std::memcmp(chunk->rows.data, &values[chunk->first_row * max_columns], chunk->rows.bytes()),
                0);
        }
    }
    EXPECT_EQ(wide.rows_read, rows - 1);
    EXPECT_EQ(backend.allocated_bytes, (rows - 1) * wide.row_bytes());
}

TEST_F(Chunks, BringTheReadersErrorInItsTurn) {
    for (const int64_t ring_chunks : {0, 4}) {
        ChunkStream stream(source, backend, plan(7, ring_chunks));
        source.before_read = [](RowRange rows) {
            if (rows.begin == 24) throw InputError("truncated");
        };
        {
            ChunkStream::Run run(stream, {10, 110});
            EXPECT_TRUE(run.next() && run.next());
            EXPECT_THROW(run.next(), InputError);
        }
        source.before_read = [](RowRange) {};
        drain(stream, {10, 110}, 7);
    }
}

}  // namespace
}  // namespace knn::test
