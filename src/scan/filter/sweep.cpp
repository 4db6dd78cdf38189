#include "scan/filter/sweep.hpp"

#include "core/validate.hpp"

namespace knn::device {
namespace {

/// Queries arrive in parts of this size, each while the first stage works on the one before.
constexpr double upload_part_bytes = 8.0 * mebibyte;

/// The rows of at least one whole tile.
int64_t whole_tiles(double rows) {
    return std::max<int64_t>(1, static_cast<int64_t>(std::min<double>(rows, max_count)) / tile_rows) *
           tile_rows;
}

}  // namespace

Sweep::Sweep(Device& device, const Shape& shape, const ScanRequest& request, bool upload,
             double& most_span_pairs)
    : device_(device),
      request_(request),
      is_grouped_(shape.question.grouping != Grouping::any),
      columns_(shape.columns),
      k_(shape.question.k),
      capacity_(static_cast<int>(candidate_capacity(k_))),
      all_{Roster::all, 0, static_cast<int>(request.batch.rows.rows)},
      pace_(k_, capacity_),
      must_upload_(upload),
      most_span_pairs_(most_span_pairs),
      watch_(request, most_span_pairs) {
    if (request.collector != nullptr) {
        radius_limits_.assign(all_.count, request.collector->limit());
        request_.limits = radius_limits_;
    }
    device_.begin(request_, request.admission(shape.question), 0);
}

void Sweep::admit_until(int end) {
    if (end <= admitted_) return;
    const Members fresh{Roster::all, admitted_, end - admitted_};
    admitted_ = end;
    if (must_upload_) {
        device_.upload_queries(fresh, request_.batch.rows);
        prepare(fresh);
    }
    const auto wanted = [&] { return device_.budget().read_values / 4 / static_cast<double>(k_); };
    in_parts(fresh, 1, wanted, [&](Members part) { device_.reset_lists(part); });
}

void Sweep::prepare(Members members) {
    const auto wanted = [&] { return static_cast<double>(max_prepare_rows()); };
    in_parts(members, query_multiple, wanted, [&](Members part) { device_.prepare_queries(part); });
}

double Sweep::read_rows_per_launch() const {
    // Each row has a fixed cost too, so a narrow one is no quicker.
    return device_.budget().read_values / static_cast<double>(std::max<int64_t>(columns_, 128));
}

double Sweep::pairs_per_launch() const {
    return device_.has_filter() ? device_.budget().filtered_pairs : device_.budget().exact_pairs;
}

int64_t Sweep::max_prepare_rows() const {
    constexpr int passes = 4;
    return std::min<int64_t>(max_prepared_rows, whole_tiles(read_rows_per_launch() / passes));
}

int64_t Sweep::max_span_rows() const {
    constexpr int launches = 64;
    return whole_tiles(std::min(launches * pairs_per_launch(), most_span_pairs_) / all_.count);
}

int Sweep::tiles_per_launch(int queries) const {
    return static_cast<int>(
        whole_tiles(pairs_per_launch() / static_cast<double>(round_up(queries, query_multiple))) / tile_rows);
}

TileSet Sweep::next_stage(const Pace& pace, Members members, TileSet tiles, int done) const {
    const int64_t left = tiles.count - done;
    const int64_t wanted = std::min<int64_t>(pace.next_tiles(), tiles_per_launch(members.count));
    // A remainder of under a quarter joins this stage rather than paying for one of its own.
    return tiles.slice(done, static_cast<int>(left <= wanted + wanted / 4 ? left : wanted));
}

bool Sweep::filter(int first_slot, int rows) {
    watch_.begin_piece(int64_t{rows} * all_.count);
    if (has_parties()) {
        filter_by_parties(first_slot, rows);
    } else {
        if (is_grouped_) device_.load_groups(first_slot, rows);
        run_stages(all_, pace_, tiles_of(first_slot, rows), int64_t{rows} * all_.count);
    }
    return watch_.end_piece();
}

void Sweep::run_stages(Members members, Pace& pace, TileSet tiles, int64_t pairs) {
    for (int done = 0; done < tiles.count && !watch_.is_given_up();) {
        const TileSet stage = next_stage(pace, members, tiles, done);
        if (device_.has_filter()) {
            const StageTally tally = run_stage(members, stage);
            const Members overflowed{Roster::retried, 0, tally.overflows};
            stage.count <= pace.dense_tiles() ? scan_exactly(overflowed, stage) : retry(overflowed, stage);
            if (members.roster == Roster::missed && overflowed.count > 0)
                device_.shortcuts()->gather_missed(members.count);
            pace.record(stage.count, static_cast<double>(tally.hits) / members.count);
        } else {
            admit_all();
            scan_exactly(members, stage);
            wait();
            pace.record(stage.count, 0);
        }
        watch_.advance(share_of(pairs, tiles.count, {done, done + stage.count}));
        done += stage.count;
    }
}

StageTally Sweep::run_stage(Members members, TileSet tiles, std::optional<int64_t> rank) {
    device_.begin_stage();
    // At worst every query's candidates fill, and a hit costs as much as reading several values.
    const auto wanted = [&] {
        const double most =
            std::min(1.25 * pairs_per_launch() / (static_cast<double>(tiles.count) * tile_rows),
                     device_.budget().read_values / 8 / capacity_);
        if (!must_upload_ || admitted_ == all_.count) return most;
        return std::min(most, upload_part_bytes / static_cast<double>(request_.batch.rows.row_bytes()));
    };
    in_parts(members, query_multiple, wanted, [&](Members part) {
        admit_until(part.first + part.count);
        device_.filter(part, tiles);
        rank ? device_.shortcuts()->guess(part, *rank) : device_.settle(part);
    });
    const StageTally tally = wait().stage;
    // Where bounds cannot tell candidates apart, their keys make room for the next stage.
    if (!rank && tally.most_kept > capacity_ / 2)
        drain(members, request_.collector != nullptr ? 1 : capacity_ / 2 + 1);
    return tally;
}

// An overflow in a large stage usually means that the threshold was stale, as when rows are sorted from far
// to near. Small stages mend that, and are paced by the query with the most hits.
void Sweep::retry(Members members, TileSet tiles) {
    if (members.count == 0) return;
    device_.gather_retried(members.count);
    Pace pace(k_, capacity_);
    for (int done = 0; done < tiles.count && watch_.advance(0);) {
        const TileSet stage = next_stage(pace, members, tiles, done);
        const StageTally tally = run_stage(members, stage);
        scan_exactly({Roster::hopeless, 0, tally.overflows}, stage);
        pace.record(stage.count, tally.most_hits);
        done += stage.count;
    }
}

void Sweep::scan_exactly(Members members, TileSet tiles) {
    if (members.count == 0) return;
    drain(members, 1);
    constexpr int least_queries = 32;
    double unwatched_pairs = 0;
    for (int done = 0; done < tiles.count;) {
        // No more rows at a time than there is room for, so this cannot overflow and always ends.
        const int64_t rows =
            std::min<int64_t>(capacity_, whole_tiles(device_.budget().exact_pairs / least_queries));
        const TileSet some =
            tiles.slice(done, std::min(static_cast<int>(rows / tile_rows), tiles.count - done));
        const auto wanted = [&] { return device_.budget().exact_pairs / static_cast<double>(rows); };
        in_parts(members, least_queries, wanted, [&](Members part) { device_.exact_scan(part, some); });
        merge(members, 1);
        done += some.count;
        // Launches that are queued cannot be called back.
        unwatched_pairs += static_cast<double>(rows) * members.count;
        if (unwatched_pairs < 16 * device_.budget().exact_pairs) continue;
        unwatched_pairs = 0;
        wait();
        if (!watch_.advance(0)) return;
    }
}

void Sweep::drain(Members members, int min_count) {
    const auto wanted = [&] { return 2 * read_rows_per_launch() / capacity_; };
    in_parts(members, 1, wanted, [&](Members part) { device_.rerank(part, min_count); });
    merge(members, min_count);
}

void Sweep::merge(Members members, int min_count) {
    if (request_.collector != nullptr) return device_.collect(members);
    // One block works through a query's pieces, which takes long when k is huge.
    const int64_t piece = device_.budget().merge_piece;
    const auto step = static_cast<int>(std::min<int64_t>(capacity_, piece * divide_up(512 * piece, k_)));
    const auto entries = static_cast<double>(divide_up(step, piece) * k_ + step);
    const auto wanted = [&] { return device_.budget().read_values / 16 / entries; };
    for (int begin = 0; begin < capacity_; begin += step) {
        const int end = std::min(begin + step, capacity_);
        in_parts(members, 1, wanted, [&](Members part) { device_.merge(part, min_count, begin, end); });
    }
}

void Sweep::drain() {
    drain(all_, 1);
    wait();
}

void Sweep::finish(ScanOutcome& outcome) {
    admit_all();
    if (request_.collector != nullptr) {
        drain(all_, 1);
    } else if (!is_sent_ || !resend_missed()) {
        drain_and_download();
    }
    outcome.reranked_pairs = static_cast<int64_t>(wait().reranked_pairs);
    outcome.announced_lists = announced_;
}

void Sweep::drain_and_download() {
    // A part's lists travel while the next part is re-ranked, and the caller takes in the one before.
    const double list_bytes = sizeof(Neighbor) * static_cast<double>(k_);
    const double part_bytes = std::clamp(all_.count * list_bytes / 8, 4.0 * mebibyte, 32.0 * mebibyte);
    std::vector<RowRange> parts;
    const auto wanted = [&] { return part_bytes / list_bytes; };
    in_parts(all_, 1, wanted, [&](Members part) {
        drain(part, 1);
        device_.download(part, request_.lists);
        parts.push_back({part.first, part.first + part.count});
    });
    announced_ = 0;
    for (int part = 0; part < std::ssize(parts) && request_.announce; ++part) {
        device_.await_download(part);
        request_.announce(parts[part]);
        announced_ = parts[part].end;
    }
}

Tally Sweep::wait() {
    const Tally tally = device_.wait();
    if (tally.first_invalid_query != no_invalid_row) {
        throw InvalidRow(Side::query, request_.batch.first_row + tally.first_invalid_query);
    }
    if (tally.first_invalid_train_row != no_invalid_row)
        throw InvalidRow(Side::train, tally.first_invalid_train_row);
    return tally;
}

}  // namespace knn::device
