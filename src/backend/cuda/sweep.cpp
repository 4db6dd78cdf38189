#include "backend/cuda/sweep.hpp"

#include "core/validate.hpp"

namespace knn::cuda {
namespace {

/// Calls `use` on consecutive parts of about `wanted` queries, in multiples of `multiple`.
template <typename Use>
void in_parts(QuerySet set, double wanted, int multiple, Use use) {
    const int size =
        wanted >= set.count ? set.count : std::max(1, static_cast<int>(wanted) / multiple) * multiple;
    for (int done = 0; done < set.count; done += size)
        use(QuerySet{set.ids, set.first + done, std::min(size, set.count - done)});
}

/// Few columns are no quicker than this many, since each pair also has a fixed cost.
double costed_columns(const Workspace& workspace, int64_t least) {
    return static_cast<double>(std::max(workspace.sizes.columns, least));
}

int64_t whole_tiles(double rows) {
    return std::max<int64_t>(1, static_cast<int64_t>(std::min<double>(rows, max_device_rows)) / tile_rows) *
           tile_rows;
}

}  // namespace

Sweep::Sweep(SweepContext context, bool upload, std::span<const Neighbor> limits)
    : context_(std::move(context)),
      gpu_(context_.gpu),
      workspace_(context_.workspace),
      all_{nullptr, 0, static_cast<int>(context_.batch.rows.rows)},
      pace_(context_.space.k, workspace_.queries.capacity) {
    static constexpr Tally nothing_yet;
    copy(workspace_.tally, &nothing_yet, sizeof(Tally), gpu_.stream());
    if (upload) upload_batch();
    copy(workspace_.queries.limits, limits.data(), static_cast<int64_t>(limits.size_bytes()), gpu_.stream());
    in_parts(all_, gpu_.budget().memory / 4 / static_cast<double>(context_.space.k), 1, [&](QuerySet part) {
        gpu_.run([&](Launch launch) {
            reset_lists(launch, context_.space, workspace_.queries, part, !limits.empty());
        });
    });
}

void Sweep::upload_batch() {
    const RowsView rows = context_.batch.rows;
    copy(workspace_.query_rows, rows.data, rows.bytes(), gpu_.stream());
    in_parts(all_, static_cast<double>(max_prepare_rows()), query_multiple, [&](QuerySet part) {
        gpu_.run([&](Launch launch) {
            prepare_queries(launch, context_.space, workspace_.queries, workspace_.query_operand, part,
                            context_.min_scale, workspace_.tally);
        });
    });
}

int64_t Sweep::max_prepare_rows() const {
    constexpr int passes = 4;
    return std::min<int64_t>(max_prepared_rows,
                             whole_tiles(gpu_.budget().memory / passes / costed_columns(workspace_, 128)));
}

double Sweep::filter_pairs_per_launch() const {
    if (context_.filter.uses_tensor_cores())
        return gpu_.budget().tensor_cores / costed_columns(workspace_, 64);
    if (context_.filter.kernel == CudaKernel::float32)
        return gpu_.budget().float32 / costed_columns(workspace_, 16);
    return gpu_.budget().float64 / costed_columns(workspace_, 64);
}

int64_t Sweep::max_span_rows() const {
    constexpr int launches = 64;
    return whole_tiles(launches * filter_pairs_per_launch() / all_.count);
}

void Sweep::prepare(int first_slot, int rows) {
    gpu_.run([&](Launch launch) {
        check(prepare_train(launch, context_.space, workspace_.train, first_slot, rows, context_.min_scale,
                            workspace_.scratch, workspace_.tally),
              "sorting rows");
    });
}

TileSet Sweep::next_stage(const Pace& pace, QuerySet set, TileSet tiles, int done) const {
    const int64_t left = tiles.count - done;
    const int64_t affordable =
        whole_tiles(filter_pairs_per_launch() / static_cast<double>(round_up(set.count, query_multiple))) /
        tile_rows;
    // A remainder of under a quarter joins this stage rather than paying for one of its own.
    const int64_t wanted = std::min(pace.next_tiles(), affordable);
    return tiles.slice(done, static_cast<int>(left <= wanted + wanted / 4 ? left : wanted));
}

void Sweep::filter(int first_slot, int rows) {
    const TileSet tiles = strided_tiles(first_slot / tile_rows, static_cast<int>(divide_up(rows, tile_rows)));
    const auto rows_in = [&](int done) { return int64_t{rows} * done / tiles.count; };
    for (int done = 0; done < tiles.count;) {
        const TileSet stage = next_stage(pace_, all_, tiles, done);
        if (context_.filter.kernel == CudaKernel::exact) {
            scan_exactly(all_, stage);
            wait();
            pace_.record(stage.count, 0);
        } else {
            const StageTally tally = run_stage(workspace_.query_operand, all_, stage, workspace_.retried);
            const QuerySet overflowed{workspace_.retried, 0, tally.overflows};
            stage.count <= pace_.dense_tiles() ? scan_exactly(overflowed, stage) : retry(overflowed, stage);
            pace_.record(stage.count, static_cast<double>(tally.hits) / all_.count);
        }
        const int64_t pairs = (rows_in(done + stage.count) - rows_in(done)) * all_.count;
        if (context_.progress && !context_.progress(pairs)) told_to_end_ = true;
        done += stage.count;
    }
}

StageTally Sweep::run_stage(Operand operand, QuerySet set, TileSet tiles, int* overflowed) {
    const Queries& queries = workspace_.queries;
    check(cudaMemsetAsync(&workspace_.tally->stage, 0, sizeof(StageTally), gpu_.stream()), "searching");
    // At worst every list fills, and a hit costs as much as re-ranking a few columns.
    const double queries_per_launch =
        std::min(2 * filter_pairs_per_launch() / (static_cast<double>(tiles.count) * tile_rows),
                 gpu_.budget().memory / 8 / queries.capacity);
    in_parts(set, queries_per_launch, query_multiple, [&](QuerySet part) {
        gpu_.run([&](Launch launch) {
            context_.filter.enqueue(launch, context_.space.certificate,
                                    {operand, part, queries, workspace_.train, tiles});
        });
        gpu_.run([&](Launch launch) {
            settle(launch, context_.space, queries, part, workspace_.train, overflowed, workspace_.tally);
        });
    });
    const StageTally tally = wait().stage;
    // Where bounds cannot tell candidates apart, their keys make room for the next stage.
    if (tally.most_kept > queries.capacity / 2) drain(set, queries.capacity / 2 + 1);
    return tally;
}

// An overflow in a large stage usually means that the threshold was stale, as when rows are sorted from far
// to near. Small stages mend that, and are paced by the fullest list.
void Sweep::retry(QuerySet set, TileSet tiles) {
    if (set.count == 0) return;
    gpu_.run([&](Launch launch) {
        gather_queries(launch, workspace_.query_operand, set, workspace_.retried_operand);
    });
    Pace pace(context_.space.k, workspace_.queries.capacity);
    for (int done = 0; done < tiles.count;) {
        const TileSet stage = next_stage(pace, set, tiles, done);
        const StageTally tally = run_stage(workspace_.retried_operand, set, stage, workspace_.hopeless);
        scan_exactly({workspace_.hopeless, 0, tally.overflows}, stage);
        pace.record(stage.count, tally.most_hits);
        done += stage.count;
    }
}

void Sweep::scan_exactly(QuerySet set, TileSet tiles) {
    if (set.count == 0) return;
    drain(set, 1);
    // No more rows at a time than a list holds, so this cannot overflow and always ends.
    const double pairs_per_launch = gpu_.budget().float64 / costed_columns(workspace_, 64);
    const auto step = static_cast<int>(
        std::min<int64_t>(workspace_.queries.capacity, whole_tiles(pairs_per_launch / 32)) / tile_rows);
    for (int done = 0; done < tiles.count; done += step) {
        const TileSet some = tiles.slice(done, std::min(step, tiles.count - done));
        in_parts(set, pairs_per_launch / (step * tile_rows), 32, [&](QuerySet part) {
            gpu_.run([&](Launch launch) {
                exact_scan(launch, context_.space, workspace_.queries, part, workspace_.train, some,
                           workspace_.tally);
            });
        });
        merge(set, 1);
    }
}

void Sweep::drain(QuerySet set, int min_count) {
    const double pairs_per_launch = 2 * gpu_.budget().memory / costed_columns(workspace_, 128);
    in_parts(set, pairs_per_launch / workspace_.queries.capacity, 1, [&](QuerySet part) {
        gpu_.run([&](Launch launch) {
            rerank(launch, context_.space, workspace_.queries, part, workspace_.train, min_count,
                   workspace_.tally);
        });
    });
    merge(set, min_count);
}

void Sweep::merge(QuerySet set, int min_count) {
    // One block moves a query's whole list for every 2,048 candidates, which takes long when k is huge.
    const int64_t k = context_.space.k;
    const int capacity = workspace_.queries.capacity;
    const auto step = static_cast<int>(std::min<int64_t>(capacity, 2048 * divide_up(1 << 20, k)));
    const double entries = static_cast<double>(divide_up(step, 2048) * k + step);
    for (int begin = 0; begin < capacity; begin += step) {
        in_parts(set, gpu_.budget().memory / 16 / entries, 1, [&](QuerySet part) {
            gpu_.run([&](Launch launch) {
                merge_candidates(launch, context_.space, workspace_.queries, part,
                                 workspace_.train.row_offset, min_count, begin,
                                 std::min(begin + step, capacity));
            });
        });
    }
}

void Sweep::drain() {
    drain(all_, 1);
    wait();
}

int64_t Sweep::finish(std::span<Neighbor> lists) {
    // A part's lists travel while the next part is re-ranked.
    const int64_t k = context_.space.k;
    const auto entries = static_cast<double>(32 * mebibyte / sizeof(Neighbor));
    in_parts(all_, entries / static_cast<double>(k), 1, [&](QuerySet part) {
        drain(part, 1);
        gpu_.download(lists.data() + part.first * k, workspace_.queries.lists + part.first * k,
                      part.count * k * static_cast<int64_t>(sizeof(Neighbor)));
    });
    gpu_.wait_for_downloads();
    return static_cast<int64_t>(wait().reranked_pairs);
}

Tally Sweep::wait() {
    copy(workspace_.host_tally.get(), workspace_.tally, sizeof(Tally), gpu_.stream());
    gpu_.synchronize();
    const Tally tally = *workspace_.host_tally;
    if (tally.first_invalid_query != no_invalid_row)
        throw InvalidRow(Side::query, context_.batch.first_row + tally.first_invalid_query);
    if (tally.first_invalid_train_row != no_invalid_row)
        throw InvalidRow(Side::train, tally.first_invalid_train_row);
    return tally;
}

}  // namespace knn::cuda
