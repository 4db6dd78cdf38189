#include "index/scanner.hpp"

#include <algorithm>
#include <utility>

#include "core/validate.hpp"

namespace knn {
namespace {

/// A batch of a self-join, as training rows.
class BatchRun final : public ChunkRun {
public:
    BatchRun(const Batch& batch, int64_t chunk_rows) : batch_(batch), chunk_rows_(chunk_rows) {}

    [[nodiscard]] RowRange rows() const override {
        return {batch_.first_row, batch_.first_row + batch_.rows.rows};
    }

    [[nodiscard]] bool is_at_hand() const override { return true; }
    void skip(int64_t rows) override { done_ += rows; }

    std::optional<Chunk> next() override {
        const RowRange part{done_, std::min(done_ + chunk_rows_, batch_.rows.rows)};
        if (part.empty()) return std::nullopt;
        done_ = part.end;
        return Chunk{batch_.rows.slice(part), batch_.first_row + part.begin};
    }

private:
    Batch batch_;
    int64_t chunk_rows_;
    int64_t done_ = 0;
};

}  // namespace

std::vector<std::byte> read_sample(const RowSource& source, RowRange part, int64_t rows, int threads) {
    constexpr int64_t most_blocks = 8;
    std::vector<std::byte> sample(rows * source.row_bytes());
    const int64_t blocks = std::min(rows, most_blocks);
    for (int64_t block = 0; block < blocks; ++block) {
        const RowRange to = even_part({0, rows}, blocks, block);
        const RowRange stretch = even_part(part, blocks, block);
        const int64_t begin = stretch.begin + (stretch.size() - to.size()) / 2;
        source.read({begin, begin + to.size()}, sample.data() + to.begin * source.row_bytes(), threads);
    }
    return sample;
}

void Scanner::configure(const Shape& shape) {
    const std::vector<std::byte> sample =
        read_sample(train_, holding_.part, holding_.sample_rows, holding_.reader_threads);
    backend_.configure(shape, holding_.sizes,
                       {sample.data(), holding_.sample_rows, train_.columns(), train_.type()});
}

ScanOutcome Scanner::scan(const Question& question, ScanRequest request, RowRange rows,
                          const RowSource& queries, bool is_the_run) {
    std::vector<Neighbor> limits(question.radius ? request.batch.rows.rows : 0, question.limit());
    for (size_t i = 0; i < limits.size() && !request.limits.empty(); ++i)
        limits[i] = std::min(limits[i], request.limits[i]);
    if (question.radius) request.limits = limits;
    try {
        if (BatchRun own(request.batch, holding_.sizes.chunk_rows); is_the_run)
            return backend_.scan(request, own);
        ChunkStream::Run run(stream_, rows);
        return backend_.scan(request, run);
    } catch (const InvalidRow& invalid) {
        throw explain_invalid_row(question.metric, invalid.side() == Side::train ? train_ : queries,
                                  invalid.row());
    }
}

ScanOutcome Scanner::scan_whole(const Question& question, ScanRequest request, RowRange rows,
                                const RowSource& queries, bool is_the_run) {
    int64_t scanned_pairs = 0;
    const auto progress = std::move(request.progress);
    request.progress = [&](int64_t pairs) {
        scanned_pairs += pairs;
        return progress(pairs);
    };
    ScanOutcome all;
    // A back end ends short only a few times, to cut the rows more finely.
    while (all.finished != rows && progress(-std::exchange(scanned_pairs, 0)) == Urge::go_on) {
        const ScanOutcome outcome = scan(question, request, rows, queries, is_the_run);
        all.finished = outcome.finished;
        all.announced_lists = outcome.announced_lists;
        all.pruned_pairs += outcome.pruned_pairs;
        all.reranked_pairs += outcome.reranked_pairs;
        all.read_wait_seconds += outcome.read_wait_seconds;
        all.longest_launch_seconds = std::max(all.longest_launch_seconds, outcome.longest_launch_seconds);
    }
    return all;
}

}  // namespace knn
