#include "scan/filter/quick_sweep.hpp"

#include <algorithm>
#include <cmath>

#include "core/validate.hpp"
#include "scan/filter/pace.hpp"

namespace knn::device {

QuickSweep::QuickSweep(Device& device, const Shape& shape, const ScanRequest& request, int64_t first_slot,
                       int64_t rows)
    : device_(device),
      request_(request),
      admission_(request.admission(shape.question)),
      tiles_(tiles_of(first_slot, rows)) {
    const int64_t queries = request.batch.rows.rows;
    const int64_t capacity =
        std::min(roomy_capacity, device.candidate_room() / queries) / tile_rows * tile_rows;
    // A stage that multiplies the rows by g finds about g k candidates. The rest is for chance, and near
    // ties.
    most_growth_ = static_cast<double>(capacity) / static_cast<double>(8 * (shape.question.k + 4));
    const double pairs = static_cast<double>(round_up(queries, query_multiple)) * static_cast<double>(rows);
    const bool is_short =
        device.has_filter() && pairs <= device.budget().filtered_pairs && queries <= most_quick_queries;
    const bool is_plain = request.collector == nullptr && !admission_.is_grouped();
    if (rows > 0 && is_plain && is_short && most_growth_ >= 4) capacity_ = static_cast<int>(capacity);
}

std::optional<int64_t> QuickSweep::run(bool upload) {
    const Members all{Roster::all, 0, static_cast<int>(request_.batch.rows.rows)};
    device_.begin(request_, admission_, capacity_);
    if (upload) {
        device_.upload_queries(all, request_.batch.rows);
        device_.prepare_queries(all);
    }
    device_.reset_lists(all);

    // The first stage passes every row.
    const int first = std::min(tiles_.count, std::max(capacity_ / 4 / tile_rows, 1));
    const double growth = static_cast<double>(tiles_.count) / first;
    const auto later_stages = static_cast<int>(std::ceil(std::log(growth) / std::log(most_growth_)));
    for (int stage = 0, done = 0; stage <= later_stages; ++stage) {
        const int end =
            stage == later_stages
                ? tiles_.count
                : static_cast<int>(first * std::pow(growth, static_cast<double>(stage) / later_stages));
        device_.filter(all, tiles_.slice(done, end - done));
        device_.settle(all);
        done = end;
    }
    device_.rerank(all, 1);
    device_.merge(all, 1, 0, capacity_);
    device_.download(all, request_.lists);

    const Tally tally = device_.wait();
    if (tally.first_invalid_query != no_invalid_row)
        throw InvalidRow(Side::query, request_.batch.first_row + tally.first_invalid_query);
    if (tally.stage.overflows > 0) return std::nullopt;
    return static_cast<int64_t>(tally.reranked_pairs);
}

}  // namespace knn::device
