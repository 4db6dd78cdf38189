#include "cluster/buckets/mail.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/buffer.hpp"

namespace knn {
namespace {

constexpr int64_t least_parcel_bytes = kibibyte;
constexpr int64_t most_parcel_bytes = mebibyte;
/// Of a write to the file, and of all that a rank sends at once.
constexpr int64_t most_unwritten_bytes = 128 * kibibyte;
constexpr int64_t most_round_bytes = 16 * mebibyte;

template <typename Value>
void append_value(Parcel& to, const Value& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    to.insert(to.end(), bytes.begin(), bytes.end());
}

/// With what the allocator and its bin keep for it.
int64_t held_bytes(const Parcel& parcel) {
    return static_cast<int64_t>(parcel.capacity()) + 64;
}

}  // namespace

Mail::Mail(Depot& depot, int64_t bins_a_rank)
    : depot_(depot),
      bins_a_rank_(bins_a_rank),
      file_(depot.folder,
            "Make room there, give more memory, or name another folder with --scratch (a library reads "
            "TMPDIR).") {}

Mail::~Mail() {
    for (const auto& [number, bin] : bins_) {
        for (const Parcel& parcel : bin.held) depot_.free_bytes += held_bytes(parcel);
    }
}

int64_t Mail::parcel_bytes() const {
    return std::clamp(depot_.work_bytes / 8 / depot_.group.size(), least_parcel_bytes, most_parcel_bytes);
}

void Mail::put(int64_t bin, Parcel parcel) {
    if (parcel.empty()) return;
    const std::scoped_lock lock(mutex_);
    if (bin / bins_a_rank_ == depot_.group.rank()) own_bytes_ += std::ssize(parcel);
    if (held_bytes(parcel) <= depot_.free_bytes) {
        depot_.free_bytes -= held_bytes(parcel);
        return bins_[bin].held.push_back(std::move(parcel));
    }
    depot_.spilled_bytes += std::ssize(parcel);
    const Link link{file_.size() + std::ssize(unwritten_), std::ssize(parcel)};
    if (std::ssize(unwritten_) + link.bytes > most_unwritten_bytes) {
        file_.append(unwritten_);
        file_.append(parcel);
        unwritten_.clear();
    } else {
        unwritten_.insert(unwritten_.end(), parcel.begin(), parcel.end());
    }
    append_value(unwritten_, std::exchange(bins_[bin].spilled, link));
}

Parcel Mail::follow(Link& link) {
    Parcel parcel(link.bytes + sizeof link);
    if (link.offset + std::ssize(parcel) > file_.size()) {
        file_.append(unwritten_);
        unwritten_.clear();
    }
    file_.read(link.offset, parcel);
    std::memcpy(&link, &parcel[parcel.size() - sizeof link], sizeof link);
    parcel.resize(parcel.size() - sizeof link);
    return parcel;
}

Parcel Mail::take(int64_t bin) {
    const std::scoped_lock lock(mutex_);
    const auto found = bins_.find(bin);
    if (found == bins_.end()) return {};
    auto& [held, spilled] = found->second;
    Parcel parcel;
    if (held.empty()) {
        parcel = follow(spilled);
    } else {
        parcel = std::move(held.back());
        held.pop_back();
        depot_.free_bytes += held_bytes(parcel);
    }
    if (held.empty() && spilled.bytes == 0) bins_.erase(found);
    return parcel;
}

void Mail::show(int64_t bin, const std::function<void(const Parcel&)>& use) {
    const std::scoped_lock lock(mutex_);
    const auto found = bins_.find(bin);
    if (found == bins_.end()) return;
    for (const Parcel& parcel : found->second.held) use(parcel);
    for (Link link = found->second.spilled; link.bytes > 0;) use(follow(link));
}

void Mail::pack(int rank, int64_t bytes, Parcel& out) {
    for (const int64_t end = std::ssize(out) + bytes; std::ssize(out) < end;) {
        const auto next = bins_.lower_bound(rank * bins_a_rank_);
        if (next == bins_.end() || next->first / bins_a_rank_ != rank) return;
        const int64_t bin = next->first;
        const Parcel parcel = take(bin);
        append_value(out, Link{bin, std::ssize(parcel)});
        out.insert(out.end(), parcel.begin(), parcel.end());
    }
}

void Mail::deliver() {
    const Group& group = depot_.group;
    if (group.size() == 1) return;
    // No rank gets more at once than it would if all had as much for every other.
    const int64_t bytes_a_rank = divide_up(std::min(depot_.work_bytes / 8, most_round_bytes), group.size());
    const std::vector<Extent> one_each = Group::packed(std::vector(group.size(), bytes_of<int64_t>));
    Parcel outbox;
    Parcel inbox;
    for (;;) {
        std::vector<int64_t> sent(group.size());
        depot_.agree([&] {
            outbox.clear();
            for (int rank = 0; rank < group.size(); ++rank) {
                const int64_t before = std::ssize(outbox);
                if (rank != group.rank()) pack(rank, bytes_a_rank, outbox);
                sent[rank] = std::ssize(outbox) - before;
            }
        });
        if (group.reduce(Reduction::max, std::ssize(outbox)) == 0) return;

        std::vector<int64_t> received(group.size());
        group.all_to_all(reinterpret_cast<const std::byte*>(sent.data()), one_each,
                         reinterpret_cast<std::byte*>(received.data()), one_each);
        const std::vector<Extent> parts = Group::packed(received);
        depot_.agree([&] { inbox.resize(parts.back().offset + parts.back().bytes); });
        group.all_to_all(outbox.data(), Group::packed(sent), inbox.data(), parts);
        depot_.agree([&] {
            for (auto next = inbox.begin(); next != inbox.end();) {
                Link label;
                std::memcpy(&label, &*next, sizeof label);
                next += bytes_of<Link> + label.bytes;
                put(label.offset, Parcel(next - label.bytes, next));
            }
        });
    }
}

std::byte* Sorter::letter(int64_t bin, int64_t bytes) {
    if (bytes_ >= most_bytes_) flush();
    Parcel& parcel = parcels_[bin];
    if (!parcel.empty() && std::ssize(parcel) + bytes > parcel_bytes_) {
        bytes_ -= std::ssize(parcel);
        mail_.put(bin, std::exchange(parcel, {}));
        parcel.reserve(parcel_bytes_);
    }
    bytes_ += bytes;
    parcel.resize(parcel.size() + bytes);
    return &parcel[parcel.size() - bytes];
}

void Sorter::flush() {
    for (auto& [bin, parcel] : parcels_) mail_.put(bin, std::move(parcel));
    parcels_.clear();
    bytes_ = 0;
}

}  // namespace knn
