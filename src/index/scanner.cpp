#include "index/scanner.hpp"

#include <algorithm>

#include "core/validate.hpp"

namespace knn {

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
                          const RowSource& queries) {
    std::vector<Neighbor> limits(question.radius ? request.batch.rows.rows : 0, question.limit());
    for (size_t i = 0; i < limits.size() && !request.limits.empty(); ++i)
        limits[i] = std::min(limits[i], request.limits[i]);
    if (question.radius) request.limits = limits;
    try {
        ChunkStream::Run run(stream_, rows);
        return backend_.scan(request, run);
    } catch (const InvalidRow& invalid) {
        throw explain_invalid_row(question.metric, invalid.side() == Side::train ? train_ : queries,
                                  invalid.row());
    }
}

}  // namespace knn
