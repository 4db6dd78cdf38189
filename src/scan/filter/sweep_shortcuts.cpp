// The steps of a scan that takes Shortcuts.

#include "core/environment.hpp"
#include "scan/filter/sweep.hpp"

namespace knn::device {
namespace {

/// A self-join guesses its thresholds from one tile in so many. Long lists have less room to spare for a
/// loose guess, and in narrow rows its hits cost more than the tiles. A collector only looks for crowded
/// queries.
constexpr int seed_period(int64_t k, int64_t columns, bool has_collector) {
    if (has_collector) return 24;
    return k < 48 && columns > 128 ? 12 : 8;
}
/// Narrower bands would mix rows of very different lengths in a tile.
constexpr int least_band_tiles = 144;
/// The pairs within a band are scored twice, and all its hits must fit in a fixed share of the memory.
constexpr int least_bands = 14;

/// Beyond this the device is much slower than was thought, and its join would be too long a piece.
constexpr double most_seeding_seconds = 25;

/// Parties forgo the other shortcuts, which does not pay for fewer than one query in so many.
constexpr int most_queries_per_partaker = 64;

/// The shortest rows are near to every query, so a sample that began with them would make every guess too
/// low.
TileSet shortest_last(TileSet tiles) {
    return tiles.slice(1, tiles.count);
}

}  // namespace

std::optional<bool> Shortcuts::wish_from_environment() {
    return read_choice<bool>("KNN_SHORTCUTS", {"off", "on"});
}

RowRange Shortcuts::rows_to_join(double launch_pairs, double least_launches, int64_t k) const {
    if (!are_allowed()) return {};
    // A join is one piece, so a longer one could not be saved for too long.
    constexpr double most_launches = 4000;
    const auto rows_in = [&](double launches) {
        return static_cast<int64_t>(std::sqrt(launches * launch_pairs));
    };
    return {are_forced() ? 2 * tile_rows : std::max(rows_in(least_launches), 256 * k),
            std::min<int64_t>(rows_in(most_launches), max_prepared_rows)};
}

int Sweep::guess_stages(TileSet tiles, int end, int64_t pairs, double most_seconds) {
    const Stopwatch clock;
    const auto rank_after = [&](int done) {
        return guessed_rank(k_, static_cast<double>(done) / tiles.count);
    };
    int set_aside = 0;
    for (int done = 0; done < end && !watch_.is_given_up() && clock.seconds() < most_seconds;) {
        // A stage that multiplies the rows by g finds about g times the rank.
        const int64_t growth = rank_after(done) <= 8 ? 5 : 2;
        const int64_t wanted = std::clamp<int64_t>(done * growth, 1, tiles_per_launch(all_.count));
        const int count = static_cast<int>(end - done <= wanted + wanted / 4 ? end - done : wanted);
        set_aside += run_stage(all_, tiles.slice(done, count), rank_after(done + count)).overflows;
        watch_.advance(share_of(pairs, end, {done, done + count}));
        done += count;
    }
    return set_aside;
}

bool Sweep::seed(TileSet tiles, int end) {
    Shortcuts& shortcuts = *device_.shortcuts();
    const int wave = shortcuts.seeded_queries();
    const int64_t rank = guessed_rank(k_, static_cast<double>(end) / tiles.count);
    const int64_t most_runs = std::min<int64_t>(std::max<int64_t>(16, 2 * rank), capacity_ / seeds_per_run);
    const auto run = static_cast<int>(divide_up(end, most_runs));
    const auto seeds = static_cast<double>(seeds_per_run * divide_up(end, run));
    if (wave == 0 || is_grouped_ || request_.collector != nullptr || seeds < 2.0 * static_cast<double>(rank))
        return false;
    // Neighbours that fall to the same seed count as one.
    const double seed_rank = std::ceil(seeds * (1 - std::pow(1 - 1 / seeds, rank)));
    const auto wanted = [&] { return pairs_per_launch() / (static_cast<double>(end) * tile_rows); };
    in_parts(all_, wave, wanted, [&](Members part) {
        if (!watch_.advance(0)) return;
        shortcuts.seed(part, tiles.slice(0, end), run);
        shortcuts.guess(part, static_cast<int64_t>(seed_rank));
        wait();
    });
    return true;
}

void Sweep::mend(TileSet tiles, bool is_last) {
    if (watch_.is_given_up()) return;
    is_sent_ = is_last && request_.collector == nullptr;
    is_sent_ ? drain_and_download() : drain(all_, 1);
    device_.begin_stage();
    device_.shortcuts()->find_missed(all_.count);
    missed_ = wait().stage.overflows;
    if (missed_ == 0) return;
    device_.shortcuts()->gather_missed(missed_);
    Pace pace(k_, capacity_);
    run_stages({Roster::missed, 0, missed_}, pace, tiles, 0);
}

bool Sweep::resend_missed() {
    if (missed_ == 0) return true;
    if (missed_ > all_.count / 16) return false;
    drain({Roster::missed, 0, missed_}, 1);
    const std::vector<int> queries = device_.shortcuts()->download_missed(missed_, request_.lists);
    for (const int query : queries) {
        if (query < announced_) request_.announce({query, query + 1});
    }
    return !queries.empty();
}

bool Sweep::filter_by_guesses(int first_slot, int rows, bool is_last) {
    const TileSet tiles = tiles_of(first_slot, rows);
    if (is_grouped_) device_.load_groups(first_slot, rows);
    watch_.begin_piece(int64_t{rows} * all_.count);
    guess_stages(shortest_last(tiles), tiles.count, int64_t{rows} * all_.count);
    mend(tiles, is_last);
    pace_.record(tiles.count, static_cast<double>(k_));
    return watch_.end_piece();
}

Sweep::Trial Sweep::try_coarse(int first_slot, int rows) {
    const TileSet tiles = tiles_of(first_slot, rows);
    if (is_grouped_) device_.load_groups(first_slot, rows);
    device_.shortcuts()->feign_coarse();
    const double set_aside = guess_stages(shortest_last(tiles), tiles.count, 0);
    device_.rerank(all_, 1);
    return {static_cast<double>(wait().reranked_pairs) / all_.count, set_aside / all_.count};
}

Members Sweep::call_home(uint64_t homes) {
    device_.begin_stage();
    device_.shortcuts()->call_home(all_.count, homes);
    return {Roster::missed, 0, wait().stage.overflows};
}

std::vector<Sweep::Party> Sweep::find_parties() {
    Shortcuts& shortcuts = *device_.shortcuts();
    admit_all();
    shortcuts.find_homes(all_.count);
    std::vector<Party> parties;
    uint64_t others = ~uint64_t{0};
    int queries = 0;
    for (int centre = 1; centre <= shortcuts.local_centres(); ++centre) {
        const uint64_t home = uint64_t{1} << centre;
        const int count = call_home(home).count;
        if (count < (shortcuts.are_forced() ? 1 : least_party)) continue;
        parties.push_back({centre, home, pace_});
        others ^= home;
        queries += count;
    }
    if (queries <= all_.count / most_queries_per_partaker) return {};
    if (queries < all_.count) parties.push_back({0, others, pace_});
    return parties;
}

void Sweep::filter_by_parties(int first_slot, int rows) {
    admit_all();
    for (auto party = parties_.begin(); party != parties_.end() && !watch_.is_given_up(); ++party) {
        device_.shortcuts()->move_to(party->centre);
        device_.prepare_train(first_slot, rows);
        if (is_grouped_) device_.load_groups(first_slot, rows);
        prepare(all_);
        const Members members = call_home(party->homes);
        device_.shortcuts()->gather_missed(members.count);
        run_stages(members, party->pace, tiles_of(first_slot, rows), int64_t{rows} * members.count);
    }
}

// Each band meets only itself and the bands after it.
std::optional<bool> Sweep::join() {
    Shortcuts& shortcuts = *device_.shortcuts();
    const int rows = all_.count;
    const TileSet tiles = tiles_of(0, rows);
    const int64_t pairs = int64_t{rows} * rows;
    watch_.begin_piece(pairs);
    admit_all();

    if (is_grouped_) device_.load_groups(0, rows);
    const auto seed_tiles =
        static_cast<int>(divide_up(tiles.count, seed_period(k_, columns_, request_.collector != nullptr)));
    // Limits from earlier lists are better than a guess. A radius has no row.
    const bool has_thresholds =
        !request_.limits.empty() &&
        std::ranges::none_of(request_.limits, [](Neighbor limit) { return limit.row == no_neighbor().row; });
    if (!has_thresholds && !seed(shortest_last(tiles), seed_tiles)) {
        const Stopwatch clock;
        guess_stages(shortest_last(tiles), seed_tiles, 0, most_seeding_seconds);
        if (clock.seconds() >= most_seeding_seconds) return std::nullopt;
    }
    device_.begin_stage();
    shortcuts.keep_only_thresholds(rows, static_cast<double>(seed_tiles) / tiles.count);
    if (wait().stage.overflows > rows / 4) return std::nullopt;

    const int bands = std::clamp(tiles.count / least_band_tiles, least_bands, most_bands);
    const auto band_tiles = static_cast<int>(divide_up(tiles.count, bands));
    shortcuts.order_in_bands(rows, band_tiles * tile_rows);
    if (is_grouped_) device_.load_groups(0, rows);
    const int step = tiles_per_launch(band_tiles * tile_rows);
    int64_t steps = 0;
    for (int first = 0; first < tiles.count; first += band_tiles) steps += tiles.count - first;
    int64_t done = 0;
    for (int first = 0; first < tiles.count; first += band_tiles) {
        const RowRange band{int64_t{first} * tile_rows, std::min((first + band_tiles) * tile_rows, rows)};
        const TileSet later = tiles_of(band.begin, rows - band.begin);
        for (int begin = 0; begin < later.count && !watch_.is_given_up(); begin += step) {
            const TileSet some = later.slice(begin, std::min(step, later.count - begin));
            device_.begin_stage();
            shortcuts.filter_band(band, some);
            if (wait().stage.overflows > 0) {
                watch_.advance(-share_of(pairs, steps, {0, done}));
                return std::nullopt;
            }
            watch_.advance(share_of(pairs, steps, {done, done + some.count}));
            done += some.count;
        }
    }

    const auto wanted = [&] { return device_.budget().read_values / 8 / capacity_; };
    in_parts(all_, 1, wanted, [&](Members part) { shortcuts.settle_offers(part); });
    mend(tiles, true);
    return watch_.end_piece();
}

}  // namespace knn::device
