#include "cluster/buckets/sizes.hpp"

#include <algorithm>

#include "cluster/rank_planner.hpp"
#include "core/buffer.hpp"
#include "core/environment.hpp"
#include "index/sizing.hpp"

namespace knn {
namespace {

/// A bucket may get so much more than its share, since the cuts come from a sample.
constexpr double bucket_slack = 1.2;
constexpr int64_t least_bucket_rows = 4096;
/// A bucket's rows are numbered in 31 bits, as are a page's queries.
constexpr int64_t most_bucket_rows = int64_t{1} << 30;
constexpr int64_t most_paged_queries = int64_t{1} << 22;
/// With less, the parcels of a tour would be too small to be worth a read.
constexpr int64_t work_bytes_a_page = 2 * kibibyte;
constexpr int64_t page_bytes_a_thread = 12 * mebibyte;
constexpr int64_t page_bytes_a_row = 12;

/// A row itself, its number, its group twice, and for components its set twice.
int64_t bucket_row_bytes(const Shape& shape) {
    return shape.columns * element_bytes(shape.train_type) + bytes_of<int64_t> +
           (shape.question.grouping != Grouping::any ? 3 * bytes_of<int64_t> : 0) +
           (shape.aim == Aim::components ? 2 * bytes_of<int64_t> : 0);
}

int64_t queries_within(int64_t bytes, int64_t row_bytes, int64_t entries) {
    constexpr int64_t beside_row_bytes = 48;
    return std::clamp<int64_t>(bytes / (2 * row_bytes + beside_row_bytes + entries * bytes_of<Neighbor>), 1,
                               most_paged_queries);
}

}  // namespace

std::optional<Bucketing> forced_bucketing() {
    return read_choice<Bucketing>("KNN_BUCKETS", {"off", "on", "spilled"});
}

int64_t BucketSizes::batch_rows(int64_t row_bytes, int64_t entries) const {
    return queries_within(work_bytes, row_bytes, entries);
}

int64_t BucketSizes::page_rows(int64_t columns, int64_t entries) const {
    return queries_within(page_bytes, columns * bytes_of<double>, entries);
}

int64_t BucketSizes::tour_pages(int ranks) const {
    return buckets_a_rank == 1 ? 1 : std::max<int64_t>(work_bytes / work_bytes_a_page / ranks, 2);
}

int64_t most_tree_rows(const Backend& backend, Shape shape, const Budget& budget, int64_t row_bytes) {
    shape.method = Method::tree;
    const Footprint footprint = backend.footprint(shape);
    return largest_fitting(0, int64_t{1} << 40, [&](int64_t rows) {
        const Budget left{budget.threads, budget.memory_bytes - rows * row_bytes, budget.device_bytes};
        return left.memory_bytes > 0 &&
               Sizing(footprint, shape, left, {}).holding(rows, rows, false, true).sizes.resident;
    });
}

std::optional<BucketSizes> size_buckets(const Group& group, const Backend& backend, const Shape& shape,
                                        int64_t rows, const Budget& budget) {
    // Up to half is for a bucket, a quarter for the work in hand, and the rest for mail.
    const int64_t row_bytes = bucket_row_bytes(shape);
    const auto fitting_rows = [&](int64_t bytes) {
        return most_tree_rows(backend, shape, {budget.threads, bytes, budget.device_bytes}, row_bytes);
    };
    int64_t most_rows = 0;
    bool spills_all = false;
    group.agree([&] {
        most_rows = std::min(fitting_rows(budget.memory_bytes / 2), most_bucket_rows);
        spills_all = forced_bucketing() == Bucketing::spilled;
    });
    most_rows = group.reduce(Reduction::min, most_rows);
    if (most_rows < least_bucket_rows) return std::nullopt;

    const auto share = static_cast<int64_t>(static_cast<double>(rows) / group.size() * bucket_slack) + 1;
    BucketSizes sizes{.held = budget,
                      .buckets_a_rank = group.reduce(
                          Reduction::max, std::max<int64_t>(divide_up(share, most_rows), spills_all ? 5 : 1)),
                      .work_bytes = group.reduce(Reduction::min, budget.memory_bytes / 8)};
    const int64_t bucket_rows = divide_up(share, sizes.buckets_a_rank);
    const int64_t too_few_bytes = largest_fitting(
        0, budget.memory_bytes / 2, [&](int64_t bytes) { return fitting_rows(bytes) < bucket_rows; });
    const int64_t bucket_bytes =
        std::min(too_few_bytes + 1 + budget.memory_bytes / 8, budget.memory_bytes / 2);
    sizes.held.memory_bytes = bucket_bytes - bucket_rows * row_bytes;
    // Small pages go through memory that the allocator has at hand, which costs far less than fresh memory.
    // But the fewer queries a tree gets at once, the fewer find their leaves in a cache.
    const int64_t quick_bytes =
        budget.device_bytes > 0 || sizes.buckets_a_rank > 1
            ? sizes.work_bytes
            : std::max(budget.threads * page_bytes_a_thread, bucket_rows * page_bytes_a_row);
    sizes.page_bytes = std::min(sizes.work_bytes, group.reduce(Reduction::max, quick_bytes));
    sizes.mail_bytes = spills_all ? 0 : budget.memory_bytes - bucket_bytes - 2 * sizes.work_bytes;
    return sizes;
}

}  // namespace knn
