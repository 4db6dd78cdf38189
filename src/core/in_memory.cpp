#include "core/in_memory.hpp"

#include <algorithm>
#include <cstring>

#include "core/distance.hpp"
#include "core/units.hpp"

namespace knn {

void MemorySource::read(RowRange range, std::byte* out, int threads) const {
    const RowsView rows = rows_.slice(range);
    const int64_t pieces = std::min<int64_t>(threads, divide_up(rows.bytes(), mebibyte));
#pragma omp parallel for num_threads(threads) if (pieces > 1)
    for (int64_t i = 0; i < pieces; ++i) {
        const RowRange piece = even_part({0, rows.bytes()}, pieces, i);
        std::memcpy(out + piece.begin, rows.data + piece.begin, piece.size());
    }
}

void MemorySink::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    const size_t first = queries.begin * question_.k;
#pragma omp parallel for num_threads(threads) if (lists.size() > 65536)
    for (size_t i = 0; i < lists.size(); ++i) {
        neighbors_[first + i] = lists[i].row;
        distances_[first + i] = distance_of_key(question_.metric, lists[i].key);
    }
}

}  // namespace knn
