#include "scan/pair_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace knn {

PairStore::PairStore(int64_t queries, int64_t most_entries, std::optional<Page> page)
    : queries_(queries),
      most_entries_(most_entries),
      page_(page),
      shelf_queries_(std::max<int64_t>(queries / 1024, 1)) {
    for (int64_t first = 0; first < queries; first += shelf_queries_)
        shelves_.emplace_back(page ? nullptr : &slabs_);
}

void* PairStore::Slabs::do_allocate(size_t bytes, size_t /*alignment*/) {
    bytes = round_up(static_cast<int64_t>(bytes), 64);
    const std::scoped_lock lock(mutex_);
    if (bytes > unused_.size()) {
        const size_t size = std::max(bytes, given_bytes_ / 2);
        unused_ = {slabs_.emplace_back(size).data(), size};
    }
    given_bytes_ += bytes;
    return std::exchange(unused_, unused_.subspan(bytes)).data();
}

void PairStore::keep_first(Entries& entries, int64_t count) {
    if (std::ssize(entries) <= count) return;
    std::ranges::nth_element(entries, entries.begin() + count, std::less{}, &Entry::neighbor);
    entries.resize(count);
}

void PairStore::add(int64_t query, std::span<const Neighbor> entries) {
    if (!page_ && (entries_ += std::ssize(entries)) > most_entries_) {
        throw InputError(
            fmt::format("more than {} pairs lie within the radius, which is more than memory holds. Count "
                        "them, keep only the k "
                        "nearest, or ask about fewer queries at a time.",
                        most_entries_));
    }
    Shelf& shelf = shelves_[query / shelf_queries_];
    const std::scoped_lock lock(shelf.mutex);
    for (const Neighbor& entry : entries) {
        if (!page_ || page_->after < entry) shelf.entries.push_back({entry.key, entry.row, query});
    }
    // One more than a page, since the query's own row may be among them.
    if (page_ && std::ssize(shelf.entries) > page_->entries + page_->entries / 4)
        keep_first(shelf.entries, page_->entries + 1);
}

std::vector<int64_t> PairStore::finish(const std::function<int64_t(int64_t)>& own_row, int threads,
                                       const std::function<void(int64_t)>& make_room,
                                       const std::function<void(int64_t, std::span<const Neighbor>)>& write) {
    std::vector<int64_t> offsets(queries_ + 1);
    parallel_for(threads, std::ssize(shelves_), [&](int64_t shelf, int /*thread*/) {
        Entries& entries = shelves_[shelf].entries;
        if (own_row)
            std::erase_if(entries, [&](const Entry& entry) { return entry.row == own_row(entry.query); });
        if (page_) keep_first(entries, page_->entries + (own_row ? 0 : 1));
        for (const Entry& entry : entries) ++offsets[entry.query + 1];
    });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    make_room(offsets.back());

    parallel_for(threads, std::ssize(shelves_), [&](int64_t shelf, int /*thread*/) {
        const RowRange own{shelf * shelf_queries_, std::min((shelf + 1) * shelf_queries_, queries_)};
        const int64_t first = offsets[own.begin];
        std::vector<int64_t> ends(&offsets[own.begin], &offsets[own.end]);
        std::vector<Neighbor> lists(offsets[own.end] - first);
        for (const Entry& entry : shelves_[shelf].entries)
            lists[ends[entry.query - own.begin]++ - first] = entry.neighbor();
        for (int64_t query = own.begin; query < own.end; ++query)
            std::sort(lists.begin() + (offsets[query] - first), lists.begin() + (offsets[query + 1] - first));
        write(first, lists);
    });
    return offsets;
}

}  // namespace knn
