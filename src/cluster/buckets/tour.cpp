#include "cluster/buckets/tour.hpp"

#include <algorithm>
#include <cstring>

#include "core/buffer.hpp"
#include "core/merge.hpp"

namespace knn {
namespace {

/// A query's id is its page's bin, above its place in that page.
constexpr int64_t places_a_bin = int64_t{1} << 32;

/// An answer starts with this. Its entries follow: for counts, one for each radius, with the count as its
/// row.
struct alignas(Neighbor) Heading {
    int64_t place;
    int64_t entries;
};

}  // namespace

int64_t answer_entries(const Task& task) {
    return task.collector != nullptr ? std::ssize(task.collector->keys) : task.question.k;
}

std::span<const Neighbor> Tour::Found::of(int64_t index) const {
    if (!offsets.empty()) return entries.subspan(offsets[index], offsets[index + 1] - offsets[index]);
    const std::span<const Neighbor> list = entries.subspan(index * width, width);
    return list.empty() || list.back() != no_neighbor()
               ? list
               : std::span(list.begin(), std::ranges::find(list, no_neighbor()));
}

Tour::Tour(Buckets& buckets, const Task& task, std::span<const QueryPage> pages, const Caller& caller)
    : buckets_(buckets),
      question_(task.question),
      answers_(buckets.depot(), std::ssize(pages)),
      additions_(buckets.depot(), std::ssize(pages)) {
    if (const Collector* theirs = task.collector) {
        collector_ = Collector{theirs->aim, theirs->keys, theirs->threads};
        if (theirs->aim == Aim::pairs) {
            most_entries_ = theirs->pairs->most_entries();
            page_ = theirs->pairs->page();
        }
    }
    const auto some = std::ranges::find_if(pages, [](const QueryPage& page) { return !page.range.empty(); });
    kind_ = buckets.common_kind(some != pages.end() ? some->table->type() : ElementType{},
                                some != pages.end(), question_.grouping != Grouping::any);

    Mail visitors(buckets.depot(), buckets.sizes().buckets_a_rank);
    {
        Mail queries(buckets.depot(), buckets.sizes().buckets_a_rank);
        send_home(pages, queries, caller);
        answer(queries, &visitors, caller);
    }
    answer(visitors, nullptr, caller);
}

void Tour::send_home(std::span<const QueryPage> pages, Mail& queries, const Caller& caller) {
    // Equal queries are spread over the buckets that share the rows which equal them.
    const auto number_of = [&](int64_t id) { return scrambled(id) % buckets_.all_rows(); };
    for (const QueryPage& page : pages) {
        buckets_.agree([&] {
            caller.progress(0);
            const int64_t first_id = answers_.own_bin(std::ssize(skipped_)) * places_a_bin;
            skipped_.push_back(
                buckets_.send_home(*page.table, page.range, kind_, first_id, number_of, queries));
            caller.statistics.pruned_pairs +=
                static_cast<double>(page.range.size()) * static_cast<double>(buckets_.all_rows());
        });
        queries.deliver();
    }
}

void Tour::answer(Mail& queries, Mail* visitors, const Caller& caller) {
    const BucketSizes& sizes = buckets_.sizes();
    Crowd::Kind kind = kind_;
    kind.has_notes = visitors == nullptr;
    const int64_t batch_rows =
        sizes.batch_rows(kind.row_bytes(), collector_ ? 2 * std::ssize(collector_->keys) : question_.k);
    for (int64_t turn = 0; turn < sizes.buckets_a_rank; ++turn) {
        // Visitors come first to the bucket that is still in hand.
        const int64_t bucket = visitors != nullptr ? turn : sizes.buckets_a_rank - 1 - turn;
        buckets_.agree([&] {
            for (Crowd batch(kind); batch.take(queries, queries.own_bin(bucket), batch_rows);) {
                const Crowd& rows = buckets_.open(bucket);
                Table table("query", nullptr);
                table.append(batch.described(), {});
                for (const RowRange part : rows.size() > 0 ? fitting_parts(table, caller)
                                                           : std::vector{RowRange{0, batch.size()}}) {
                    post(rows, batch, part,
                         rows.size() > 0 ? search(rows, batch, table, part, caller) : Found(),
                         queries.own_bin(bucket), visitors);
                }
            }
        });
        (visitors != nullptr ? answers_ : additions_).deliver();
        if (visitors != nullptr) visitors->deliver();
        share_done_ += (visitors != nullptr ? 0.8 : 0.2) / static_cast<double>(sizes.buckets_a_rank);
    }
}

std::vector<int64_t> Tour::count(const Table& queries, RowRange part, const Caller& caller) {
    std::vector<int64_t> counts(queries.rows() * collector_->keys.size());
    Collector counting = *collector_;
    counting.aim = Aim::counts;
    counting.counts = counts;
    buckets_.answer({.queries = queries, .range = part, .question = question_, .collector = &counting},
                    caller, share_done_);
    return counts;
}

std::vector<RowRange> Tour::fitting_parts(const Table& queries, const Caller& caller) {
    // Whoever asks for one page has room for its lists.
    if (!collector_ || collector_->aim != Aim::pairs || skipped_.size() == 1) return {{0, queries.rows()}};
    Statistics uncounted;
    const std::vector<int64_t> counts = count(queries, {0, queries.rows()}, {caller.progress, uncounted});
    caller.statistics.scan_seconds += uncounted.scan_seconds;
    std::vector<RowRange> parts{{0, 0}};
    for (int64_t entries = 0; const int64_t more : counts) {
        if (entries > 0 && (entries + more) * PairStore::bytes_per_entry > buckets_.sizes().work_bytes) {
            parts.push_back({parts.back().end, parts.back().end});
            entries = 0;
        }
        ++parts.back().end;
        entries += more;
    }
    return parts;
}

Tour::Found Tour::search(const Crowd& rows, const Crowd& batch, const Table& queries, RowRange part,
                         const Caller& caller) {
    Found found;
    Task task{queries, part, question_};
    if (!collector_) {
        // Other buckets number their rows differently, so a limit lets all ties pass.
        std::vector<Neighbor> limits;
        for (int64_t i = part.begin; i < part.end && batch.kind().has_notes; ++i)
            limits.push_back({batch.note(i), no_neighbor().row});
        task.limits = limits;
        found.width = question_.k;
        found.entries = buckets_.room(part.size() * found.width);
        task.deliver = [&](RowRange some, std::span<const Neighbor> lists) {
            std::ranges::copy(lists, found.entries.begin() + (some.begin - part.begin) * found.width);
        };
        buckets_.answer(task, caller, share_done_);
    } else if (collector_->aim == Aim::counts) {
        found.width = std::ssize(collector_->keys);
        const std::vector<int64_t> counts = count(queries, part, caller);
        found.entries = buckets_.room(std::ssize(counts));
        std::ranges::transform(counts, found.entries.begin(), [](int64_t count) {
            return Neighbor{0, count};
        });
    } else {
        PairStore store(part.size(), most_entries_, page_);
        Collector listing = *collector_;
        listing.pairs = &store;
        listing.query_number = [&](int64_t query) { return query - part.begin; };
        listing.row_number = [&](int64_t row) { return rows.id(row); };
        task.collector = &listing;
        buckets_.answer(task, caller, share_done_);
        buckets_.on_own_thread([&] {
            found.offsets = store.finish(
                {}, listing.threads, [&](int64_t entries) { found.entries = buckets_.room(entries); },
                [&](int64_t first, std::span<const Neighbor> entries) {
                    std::ranges::copy(entries, found.entries.begin() + first);
                });
        });
    }
    return found;
}

void Tour::post(const Crowd& rows, const Crowd& batch, RowRange part, const Found& found, int64_t bucket,
                Mail* visitors) {
    const Atlas& atlas = buckets_.atlas();
    const Neighbor furthest = collector_ ? collector_->limit() : question_.limit();
    buckets_.in_slices(part.size(), [&](RowRange slice, int64_t bytes) {
        Sorter answers(visitors != nullptr ? answers_ : additions_, bytes - bytes / 8);
        std::optional<Sorter> onward;
        if (visitors != nullptr) onward.emplace(*visitors, bytes / 8);
        std::vector<int64_t> others;
        Atlas::Spot spot{};
        for (int64_t i = slice.begin; i < slice.end; ++i) {
            const int64_t query = part.begin + i;
            const int64_t id = batch.id(query);
            const std::span<const Neighbor> entries = found.of(i);
            Neighbor limit = furthest;
            if (!entries.empty()) {
                const Heading heading{id % places_a_bin, std::ssize(entries)};
                std::byte* letter =
                    answers.letter(id / places_a_bin, bytes_of<Heading> + std::ssize(std::as_bytes(entries)));
                std::memcpy(letter, &heading, sizeof heading);
                auto* written = reinterpret_cast<Neighbor*>(letter + sizeof heading);
                for (const Neighbor entry : entries)
                    *written++ = {entry.key, collector_ ? entry.row : rows.id(entry.row)};
                if (!collector_ && heading.entries == question_.k) limit = written[-1];
            }
            if (!onward) continue;
            atlas.locate(batch.row(query), kind_.type, spot);
            others.clear();
            atlas.list_others(spot, bucket, limit, others);
            for (const int64_t other : others) batch.post(query, *onward, other, id, limit.key);
        }
        answers.flush();
        if (onward) onward->flush();
    });
}

void Tour::read(Mail& mail, const EntryUser& use) const {
    for (Parcel parcel; !(parcel = mail.take(mail.own_bin(next_page_))).empty();) {
        for (size_t at = 0; at < parcel.size();) {
            Heading heading{};
            std::memcpy(&heading, &parcel[at], sizeof heading);
            at += sizeof heading;
            use(heading.place,
                {reinterpret_cast<const Neighbor*>(&parcel[at]), static_cast<size_t>(heading.entries)});
            at += heading.entries * sizeof(Neighbor);
        }
    }
}

void Tour::hand_out(const Task& task, RowRange range, Statistics& statistics) {
    const int64_t width = answer_entries(task);
    const std::span<Neighbor> lists = buckets_.room(collector_ ? 0 : range.size() * width);
    buckets_.in_slices(std::ssize(lists), [&](RowRange slice, int64_t /*bytes*/) {
        std::ranges::fill(lists.subspan(slice.begin, slice.size()), no_neighbor());
    });
    const auto add = [&](int64_t place, std::span<const Neighbor> entries, bool is_first) {
        if (!collector_) {
            const std::span list = lists.subspan(place * width, width);
            is_first ? void(std::ranges::copy(entries, list.begin())) : merge_into(list, entries);
        } else if (collector_->aim == Aim::counts) {
            for (int64_t i = 0; i < width; ++i)
                task.collector->counts[(range.begin + place) * width + i] += entries[i].row;
        } else {
            task.collector->pairs->add(range.begin + place, entries);
        }
    };
    buckets_.in_slices(range.size(), [&](RowRange /*slice*/, int64_t /*bytes*/) {
        read(answers_, [&](int64_t place, std::span<const Neighbor> entries) { add(place, entries, true); });
    });
    read(additions_, [&](int64_t place, std::span<const Neighbor> entries) { add(place, entries, false); });
    if (!lists.empty()) buckets_.on_own_thread([&] { task.deliver(range, lists); });
    statistics.skipped_queries += skipped_[next_page_++];
}

}  // namespace knn
