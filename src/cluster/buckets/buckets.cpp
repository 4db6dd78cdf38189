#include "cluster/buckets/buckets.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/parallel.hpp"

namespace knn {
namespace {

/// The cuts come from so many rows a bucket, or from that many in all if memory allows and they are more.
constexpr int64_t least_samples_a_bucket = 128;
constexpr int64_t wanted_samples = 1 << 15;
/// With less, a thread would do too little, or make too small parcels.
constexpr int64_t least_slice_items = 8192;
constexpr int64_t least_slice_bytes = 2 * mebibyte;

Site site_for(const OwnRows& own, const Budget& budget) {
    Site site = own.site();
    site.budget = budget;
    site.method = Method::tree;
    return site;
}

}  // namespace

Buckets::Buckets(const Group& group, Agree agree, OwnRows& own, std::vector<Stretch> stretches,
                 int64_t columns, Setting setting, const std::function<void(double)>& progress)
    : own_(own),
      stretches_(std::move(stretches)),
      setting_(std::move(setting)),
      depot_{group, std::move(agree), sizes().work_bytes, setting_.folder, sizes().mail_bytes},
      kind_{columns},
      rows_(depot_, sizes().buckets_a_rank),
      all_rows_(group.reduce(Reduction::sum, own.table().rows())),
      held_(site_for(own, sizes().held), {.metric = std::string(metric_name(own.metric())),
                                          .box = own.question(columns).box,
                                          .copy = false}) {
    own.let_go();
    const Table& table = own.table();
    const int64_t has_groups = std::ssize(table.groups()) == table.rows() ? 1 : 0;
    kind_ = common_kind(table.type(), table.rows() > 0, group.reduce(Reduction::min, has_groups) == 1);
    atlas_.emplace(own.question(columns), columns, group.size() * sizes().buckets_a_rank);
    const auto poll = [&] { progress(0); };
    choose_cuts(poll);

    Atlas covered = *atlas_;
    each_piece(
        [&](Stretch piece) {
            poll();
            skipped_rows_ +=
                send_home(table, piece.rows, kind_, piece.first_number, std::identity(), rows_, &covered);
        },
        [&] { rows_.deliver(); });
    covered.share(group);
    atlas_ = std::move(covered);
    own_rows_ = rows_.own_bytes() / kind_.letter_bytes();
}

Crowd::Kind Buckets::common_kind(ElementType type, bool has_rows, bool has_groups) const {
    std::optional<ElementType> common;
    for (const auto theirs : group().all_gather_values(has_rows ? std::optional(type) : std::nullopt)) {
        if (theirs) common = common_type(common.value_or(*theirs), *theirs);
    }
    return {kind_.columns, common.value_or(ElementType::float32), has_groups};
}

std::vector<Stretch> Buckets::pieces(int64_t most_rows) const {
    std::vector<Stretch> all;
    for (const auto [rows, first_number] : stretches_) {
        for (int64_t begin = rows.begin; begin < rows.end; begin += most_rows)
            all.push_back(
                {{begin, std::min(begin + most_rows, rows.end)}, first_number + begin - rows.begin});
    }
    return all;
}

void Buckets::each_piece(const std::function<void(Stretch)>& use, const std::function<void()>& between) {
    const std::vector<Stretch> pieces = this->pieces(sizes().batch_rows(kind_.row_bytes(), 0));
    const int64_t turns = group().reduce(Reduction::max, std::ssize(pieces));
    for (int64_t turn = 0; turn < turns; ++turn) {
        agree([&] {
            if (turn < std::ssize(pieces)) use(pieces[turn]);
        });
        between();
    }
}

void Buckets::choose_cuts(const std::function<void()>& poll) {
    const int64_t sample_bytes = (atlas_->columns() + 2) * bytes_of<double>;
    const int64_t samples = std::max(least_samples_a_bucket * group().size() * sizes().buckets_a_rank,
                                     std::min(wanted_samples, sizes().work_bytes / 2 / sample_bytes));
    // One row of every so many, at a place that has nothing to do with their order.
    const int64_t stride = divide_up(all_rows_, samples);
    std::vector<double> own;
    each_piece(
        [&](Stretch piece) {
            poll();
            on_own_thread([&] {
                const Crowd rows(kind_, own_.table(), piece.rows, piece.first_number);
                const int64_t end = piece.first_number + rows.size();
                Atlas::Spot spot{};
                for (int64_t run = piece.first_number / stride; run * stride < end; ++run) {
                    const int64_t number = run * stride + scrambled(run) % stride;
                    if (number < piece.first_number || number >= end ||
                        !atlas_->locate(rows.row(number - piece.first_number), kind_.type, spot))
                        continue;
                    own.insert(own.end(), spot.point.begin(), spot.point.begin() + atlas_->columns());
                    own.push_back(static_cast<double>(number));
                }
            });
        },
        [] {});
    atlas_->cut(group().all_gather_joined(std::span<const double>(own)));
}

std::span<Neighbor> Buckets::room(int64_t entries) {
    if (entries > room_entries_) {
        room_ = {};
        room_entries_ = 0;
        // The next batch may be a little larger.
        room_ = AlignedArray<Neighbor>(entries + entries / 8);
        room_entries_ = entries + entries / 8;
    }
    return {room_.data(), static_cast<size_t>(entries)};
}

void Buckets::in_slices(int64_t count, const std::function<void(RowRange, int64_t)>& use) {
    const int threads = sizes().held.threads;
    const int64_t slices = std::clamp<int64_t>(
        std::min(count / least_slice_items, sizes().work_bytes / least_slice_bytes), 1, threads);
    on_own_thread([&] {
        parallel_for(threads, slices, [&](int64_t slice, int /*thread*/) {
            use(even_part({0, count}, slices, slice), sizes().work_bytes / slices);
        });
    });
}

int64_t Buckets::send_home(const Table& table, RowRange range, Crowd::Kind kind, int64_t first_id,
                           const std::function<int64_t(int64_t)>& number_of, Mail& mail, Atlas* covering) {
    if (range.empty()) return 0;
    std::optional<Crowd> rows;
    on_own_thread([&] { rows.emplace(kind, table, range, first_id); });
    std::atomic<int64_t> skipped = 0;
    std::mutex merging;
    in_slices(rows->size(), [&](RowRange slice, int64_t bytes) {
        Sorter sorter(mail, bytes);
        std::optional<Atlas> boxes = covering != nullptr ? atlas_ : std::nullopt;
        Atlas::Spot spot{};
        for (int64_t i = slice.begin; i < slice.end; ++i) {
            if (!atlas_->locate(rows->row(i), kind.type, spot)) {
                if (!setting_.skips ||
                    !may_be_skipped(own_.metric(), std::span(spot.point).first(kind.columns)))
                    throw explain_invalid_row(own_.metric(), table, range.begin + i);
                ++skipped;
                continue;
            }
            spot.number = number_of(rows->id(i));
            const int64_t home = atlas_->home(spot);
            if (boxes) boxes->cover(home, spot);
            rows->post(i, sorter, home, rows->id(i));
        }
        sorter.flush();
        const std::scoped_lock lock(merging);
        if (boxes) covering->merge(*boxes);
    });
    return skipped;
}

const Crowd& Buckets::open(int64_t bucket) {
    if (open_bucket_ == bucket) return *open_rows_;
    open_bucket_.reset();
    held_.clear();
    Crowd& rows = open_rows_.emplace(kind_);

    // The numbers in a parcel ascend, and no other parcel has one between them.
    const int64_t bin = rows_.own_bin(bucket);
    std::map<int64_t, int64_t> places;
    rows_.show(bin, [&](const Parcel& parcel) {
        places[Crowd::first_id(parcel)] = std::ssize(parcel) / kind_.letter_bytes();
    });
    int64_t count = 0;
    for (auto& [first_id, place] : places) {
        const int64_t letters = std::exchange(place, count);
        count += letters;
    }
    rows.resize(count);
    rows_.show(bin, [&](const Parcel& parcel) { rows.unpack(parcel, places[Crowd::first_id(parcel)]); });
    open_bucket_ = bucket;
    // A rank's only bucket stays in hand.
    while (sizes().buckets_a_rank == 1 && !rows_.take(bin).empty()) {
    }
    return rows;
}

const Table& Buckets::table() {
    if (held_.table().rows() == 0) held_.add(open_rows_->described());
    return held_.table();
}

void Buckets::answer(const Task& task, const Caller& caller, double share_done) {
    caller.progress(share_done);
    const auto met = static_cast<double>(task.range.size()) * static_cast<double>(table().rows());
    held_.answer(
        task, [&](double) { caller.progress(share_done); }, caller.statistics);
    // Whoever brought the queries has counted all their pairs as pruned.
    caller.statistics.pruned_pairs -= met;
}

}  // namespace knn
