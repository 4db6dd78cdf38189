#include "cluster/tournament/tournament.hpp"

#include "core/merge.hpp"
#include "core/parallel.hpp"
#include "index/phase_timer.hpp"
#include "index/scanner.hpp"

namespace knn {
namespace {

/// For one task of a thread.
constexpr int64_t task_entries = 32768;
/// Between two looks for a stop.
constexpr int64_t most_read_bytes = 64 * mebibyte;

/// Piece `number` of each range, in bytes.
std::vector<Extent> extents_of(std::span<const RowRange> ranges, int64_t row_bytes, int64_t pieces = 1,
                               int64_t number = 0) {
    std::vector<Extent> extents;
    for (const RowRange range : ranges) {
        const RowRange piece = even_part(range, pieces, number);
        extents.push_back({piece.begin * row_bytes, piece.size() * row_bytes});
    }
    return extents;
}

}  // namespace

Tournament::Tournament(const Group& group, Backend& backend, const RowSource& rows, ResultSink* sink,
                       const Plan& plan, const ProgressCallback& progress, const Stopping& stopping)
    : group_(group),
      backend_(backend),
      rows_(rows),
      sink_(sink),
      plan_(plan),
      tournament_(plan.tournament.value()),
      draw_(tournament_.draw),
      stopping_(stopping),
      k_(plan.shape.question.k),
      threads_(plan.ranks[group.rank()].threads),
      progress_(progress),
      lookout_(group, stopping.requested, [this](double share) { return progress_.tick(share); }),
      played_(tournament_.played),
      saved_played_(played_),
      own_rows_(rows_owned_by(group.rank())) {}

RowRange Tournament::rows_owned_by(int rank) const {
    return even_part({draw_.finished_rows(tournament_.played), plan_.train_rows}, group_.size(), rank);
}

std::span<Neighbor> Tournament::lists_of(RowRange own_rows) {
    if (own_rows.empty()) return {};
    return std::span(own_lists_).subspan((own_rows.begin - own_rows_.begin) * k_, own_rows.size() * k_);
}

std::span<Neighbor> Tournament::found() const {
    return {reinterpret_cast<Neighbor*>(found_.get()), static_cast<size_t>(draw_.most_match_rows() * k_)};
}

void Tournament::in_parallel(int64_t lists, const auto& use) const {
    parallel_ranges(threads_, lists, divide_up(task_entries, k_), [&](RowRange some) {
        for (int64_t i = some.begin; i < some.end; ++i) use(i);
    });
}

bool Tournament::await(std::function<void()> task, const std::function<bool()>& condition) {
    std::future<void> done = worker_.submit(lookout_.guard(std::move(task)));
    return lookout_.await(done, condition);
}

SearchReport Tournament::run() {
    double pairs = 0;
    for (int64_t match = played_ + group_.rank(); match < draw_.matches(); match += group_.size())
        pairs += std::pow(static_cast<double>(MatchRows(rows_, 0, draw_.blocks_of(match)).rows()), 2);
    progress_.begin_leg(0, pairs);
    await([this] { restore(); });

    Stopwatch leg_clock;
    while (played_ < draw_.matches() && !lookout_.is_stopping() && play_wave()) {
        const double next_end = leg_clock.seconds() + wave_clock_.seconds();
        if (group_.reduce(Reduction::max, next_end) < stopping_.checkpoint_seconds) continue;
        save();
        leg_clock = {};
    }
    save();

    const bool is_finished = played_ == draw_.matches();
    report_.stopped = !is_finished && lookout_.is_stopping();
    group_.agree([&] {
        report_.filter_name = backend_.filter_name();
        if (group_.is_root()) report_.pairs.total = pairs_left(plan_.work) - pairs_left(work_left());
        if (is_finished) progress_.finish();
    });
    return report_;
}

void Tournament::restore() {
    const PhaseTimer timer("setup", &report_.seconds.setup);
    own_lists_.assign(own_rows_.size() * k_, no_neighbor());
    found_ = backend_.allocate_host(draw_.most_match_rows() * k_ * bytes_of<Neighbor>);
    for (const WorkItem& item : plan_.work) {
        const RowRange own = intersection(item.queries, own_rows_);
        if (item.has_lists && !own.empty()) stopping_.store->merge_stored(own, lists_of(own));
    }
}

void Tournament::save() {
    if (played_ == saved_played_) return;
    const PhaseTimer timer("write", &report_.seconds.write);
    const int64_t finished = draw_.finished_rows(played_);
    const RowRange fresh = intersection({draw_.finished_rows(saved_played_), finished}, own_rows_);
    saved_played_ = played_;
    await([this, fresh] {
        if (!fresh.empty()) sink_->write(fresh, lists_of(fresh), threads_);
    });
    if (played_ == draw_.matches() || stopping_.store == nullptr) return;
    if (stopping_.before_save) stopping_.before_save();
    const auto store = [&] {
        stopping_.store->save(work_left(), lists_of(intersection({finished, plan_.train_rows}, own_rows_)));
    };
    plan_.owners_write ? store() : group_.agree(store);
}

bool Tournament::play_wave() {
    wave_clock_ = {};
    Routes routes;
    group_.agree([&] { routes = route(); });
    fetch_limits(routes);
    const auto is_played = std::make_shared<std::atomic<bool>>();
    if (await([this, is_played] { *is_played = play(played_ + group_.rank()); }, [&] { return !*is_played; }))
        return false;
    merge_lists(routes);
    played_ = std::min(played_ + group_.size(), draw_.matches());
    return true;
}

Tournament::Routes Tournament::route() const {
    Routes routes;
    const std::vector<RowRange> own_blocks = draw_.blocks_of(played_ + group_.rank());
    routes.places.reserve(draw_.most_match_rows() + 2 * own_rows_.size());
    int64_t rows = 0;
    for (int rank = 0; rank < group_.size(); ++rank) {
        const RowRange before{rows, std::ssize(routes.places)};
        for (const RowRange block : own_blocks)
            rows += std::max<int64_t>(intersection(block, rows_owned_by(rank)).size(), 0);
        for (const RowRange block : draw_.blocks_of(played_ + rank)) {
            const RowRange own = intersection(block, own_rows_);
            for (int64_t row = own.begin; row < own.end; ++row)
                routes.places.push_back(row - own_rows_.begin);
        }
        routes.by_owner.push_back({before.begin, rows});
        routes.by_match.push_back({before.end, std::ssize(routes.places)});
    }
    return routes;
}

void Tournament::fetch_limits(const Routes& routes) {
    if (played_ == 0) return;
    const PhaseTimer timer("merge", &report_.seconds.merge);
    std::vector<Neighbor> lasts;
    group_.agree([&] {
        limits_.resize(routes.by_owner.back().end);
        lasts.resize(routes.places.size());
        in_parallel(std::ssize(lasts),
                    [&](int64_t i) { lasts[i] = own_lists_[routes.places[i] * k_ + k_ - 1]; });
    });
    group_.all_to_all(
        reinterpret_cast<const std::byte*>(lasts.data()), extents_of(routes.by_match, sizeof(Neighbor)),
        reinterpret_cast<std::byte*>(limits_.data()), extents_of(routes.by_owner, sizeof(Neighbor)));
}

bool Tournament::play(int64_t match) {
    const MatchRows rows(rows_, draw_.table_rows().begin, draw_.blocks_of(match));
    if (rows.rows() == 0) return true;
    in_parallel(std::ssize(limits_), [&](int64_t i) { limits_[i] = rows.own_limit(limits_[i]); });
    if (!scan(rows)) return false;

    const bool keeps_own_block = draw_.is_first_of_its_blocks(match);
    in_parallel(rows.rows(), [&](int64_t query) {
        const std::span list = found().subspan(query * k_, k_);
        const size_t own_block = rows.block_of(query);
        auto kept = list.begin();
        for (auto entry = list.begin(); entry != list.end() && *entry != no_neighbor(); ++entry) {
            if (keeps_own_block || rows.block_of(entry->row) != own_block)
                *kept++ = {entry->key, rows.table_row(entry->row)};
        }
        std::fill(kept, list.end(), no_neighbor());
    });
    return true;
}

bool Tournament::scan(const MatchRows& rows) {
    const auto must_end = [&] {
        // Only a store can hand the lists over to the plain loop.
        return is_over_ || lookout_.is_stopping() ||
               (stopping_.store != nullptr && wave_clock_.seconds() > tournament_.patience_seconds);
    };
    Holding holding = tournament_.holdings[group_.rank()];
    holding.part = {0, rows.rows()};
    holding.sample_rows = std::min(holding.sample_rows, rows.rows());
    Scanner scanner(rows, backend_, holding);
    scanner.configure(plan_.shape);

    const bool needs_batch = !holding.sizes.resident || !backend_.footprint(plan_.shape).joins(rows.rows());
    if (needs_batch && batch_.data() == nullptr)
        batch_ = AlignedArray<std::byte>(draw_.most_match_rows() * rows.row_bytes());
    const int64_t piece_rows = divide_up(most_read_bytes, rows.row_bytes());
    for (int64_t row = 0; needs_batch && row < rows.rows() && !must_end(); row += piece_rows) {
        const PhaseTimer timer("read_wait", &report_.seconds.read_wait);
        rows.read({row, std::min(row + piece_rows, rows.rows())}, &batch_[row * rows.row_bytes()], threads_);
    }

    const ScanRequest request{
        .batch = {{needs_batch ? batch_.data() : nullptr, rows.rows(), rows.columns(), rows.type()}},
        .limits = limits_,
        .lists = found().first(rows.rows() * k_),
        .progress = [&](int64_t pairs) {
            progress_.add_pairs(pairs);
            return must_end() ? Urge::end_now : Urge::go_on;
        }};
    const PhaseTimer timer("scan", &report_.seconds.scan);
    const ScanOutcome outcome =
        scanner.scan_whole(plan_.shape.question, request, holding.part, rows, needs_batch);
    report_.seconds.read_wait += outcome.read_wait_seconds;
    report_.pairs.reranked += outcome.reranked_pairs;
    report_.longest_launch_seconds = std::max(report_.longest_launch_seconds, outcome.longest_launch_seconds);
    return outcome.finished == holding.part;
}

void Tournament::merge_lists(const Routes& routes) {
    const PhaseTimer timer("merge", &report_.seconds.merge);
    const int64_t list_bytes = k_ * bytes_of<Neighbor>;
    const int64_t piece_rows =
        std::min(divide_up(tournament_piece_bytes, list_bytes), draw_.most_match_rows());
    const int64_t pieces = group_.reduce(Reduction::max, divide_up(std::ssize(routes.places), piece_rows));
    std::vector<Neighbor> inbox;
    for (int64_t piece = 0; piece < pieces; ++piece) {
        std::vector<Extent> sent = extents_of(routes.by_owner, list_bytes, pieces, piece);
        std::vector<int64_t> sizes;
        for (const Extent extent : extents_of(routes.by_match, list_bytes, pieces, piece))
            sizes.push_back(extent.bytes);
        // This rank's own are merged from where they lie.
        sent[group_.rank()].bytes = sizes[group_.rank()] = 0;
        const std::vector<Extent> received = Group::packed(sizes);
        group_.agree(
            [&] { inbox.resize((received.back().offset + received.back().bytes) / bytes_of<Neighbor>); });
        group_.all_to_all(found_.get(), sent, reinterpret_cast<std::byte*>(inbox.data()), received);
        // One match has a row once at most.
        for (int rank = 0; rank < group_.size(); ++rank) {
            const RowRange visits = even_part(routes.by_match[rank], pieces, piece);
            const std::span lists =
                rank == group_.rank() ? found().subspan(sent[rank].offset / bytes_of<Neighbor>)
                                      : std::span(inbox).subspan(received[rank].offset / bytes_of<Neighbor>);
            in_parallel(visits.size(), [&](int64_t i) {
                merge_into(std::span(own_lists_).subspan(routes.places[visits.begin + i] * k_, k_),
                           lists.subspan(i * k_, k_));
            });
        }
    }
}

}  // namespace knn
