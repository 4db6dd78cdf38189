#include "scan/copies.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "core/parallel.hpp"

namespace knn {
namespace {

constexpr int64_t most_specimens = 2048;
constexpr int64_t hashed_bytes_per_task = 128 * kibibyte;

struct Specimen {
    size_t hash;
    int64_t row;
};

size_t hash_of_row(RowsView rows, int64_t row) {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(rows.row(row)), static_cast<size_t>(rows.row_bytes())});
}

/// One row from each of equal parts, in the order of their hashes.
std::vector<Specimen> take_specimens(RowsView rows, int threads) {
    const int64_t count = std::min(rows.rows, std::clamp<int64_t>(rows.rows / 64, 128, most_specimens));
    std::vector<Specimen> specimens(count);
    parallel_ranges(threads, count, divide_up(hashed_bytes_per_task, rows.row_bytes()), [&](RowRange some) {
        for (int64_t i = some.begin; i < some.end; ++i) {
            // A fixed place in each part could miss copies that come at regular intervals.
            const RowRange part = even_part({0, rows.rows}, count, i);
            const int64_t row = part.begin + (i * 2654435761 >> 16) % part.size();
            specimens[i] = {hash_of_row(rows, row), row};
        }
    });
    std::ranges::sort(specimens, {}, &Specimen::hash);
    return specimens;
}

}  // namespace

int64_t Copies::sample_bytes() {
    return most_specimens * (sizeof(Specimen) + sizeof(int32_t));
}

void Copies::count(RowsView rows, int threads) {
    size_ = rows.rows;
    earlier_.clear();
    const std::vector<Specimen> specimens = take_specimens(rows, threads);
    if (std::ranges::adjacent_find(specimens, {}, &Specimen::hash) == specimens.end()) return;

    // Each entry first names the specimen that its row equals.
    constexpr int32_t none = -1;
    earlier_.resize(rows.rows);
    parallel_ranges(
        threads, rows.rows, divide_up(hashed_bytes_per_task, rows.row_bytes()), [&](RowRange some) {
            for (int64_t row = some.begin; row < some.end; ++row) {
                const size_t hash = hash_of_row(rows, row);
                const auto match = std::ranges::lower_bound(specimens, hash, {}, &Specimen::hash);
                const bool is_equal = match != specimens.end() && match->hash == hash &&
                                      std::memcmp(rows.row(row), rows.row(match->row), rows.row_bytes()) == 0;
                earlier_[row] = is_equal ? static_cast<int32_t>(match - specimens.begin()) : none;
            }
        });
    std::vector<int32_t> seen(specimens.size());
    for (int32_t& entry : earlier_) entry = entry == none ? 0 : seen[entry]++;
}

}  // namespace knn
