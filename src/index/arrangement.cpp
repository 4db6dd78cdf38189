#include "index/arrangement.hpp"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "core/buffer.hpp"
#include "core/units.hpp"
#include "index/scanner.hpp"

namespace knn {
namespace {

constexpr int64_t most_bundles = 256;

/// A row is repeated if it is this often in a sample of that many. Rarer ones cost less than the search
/// around them.
constexpr int least_repeats = 16;
constexpr int64_t repeat_sample_rows = 1024;
constexpr int64_t most_repeat_sample_bytes = 4 * mebibyte;

}  // namespace

Arrangement::Arrangement(const Table& table, Metric metric, RowRange range)
    : table_(table), metric_(metric), range_(range) {
    refresh();
}

int64_t Arrangement::own_bytes() const {
    return std::ssize(picks_) * bytes_of<int64_t> + std::ssize(picked_groups_) * bytes_of<int32_t>;
}

void Arrangement::pick() {
    if (std::exchange(is_picked_, true)) return;
    picks_.resize(range_.size());
    std::iota(picks_.begin(), picks_.end(), range_.begin);
}

void Arrangement::refresh() {
    if (is_picked_ && bounds_.empty() && std::ssize(picks_) == range_.size()) {
        is_picked_ = false;
        picks_ = {};
    }
    picked_groups_.resize(table_.groups().empty() ? 0 : picks_.size());
    for (size_t i = 0; i < picked_groups_.size(); ++i) picked_groups_[i] = table_.groups()[picks_[i]];
    lens_.emplace(table_, metric_, Lens::Picks{is_picked_ ? &picks_ : nullptr, table_.is_in_host_memory()});
}

void Arrangement::extend(int64_t end, bool skips, int threads) {
    bundle({});
    std::vector<int64_t> kept;
    if (skips) list_kept_rows(table_, metric_, {range_.end, end}, threads, kept);
    if (skips && (is_picked_ || std::ssize(kept) < end - range_.end)) {
        pick();
        picks_.insert(picks_.end(), kept.begin(), kept.end());
    }
    range_.end = end;
    refresh();
}

void Arrangement::cut(int64_t end) {
    range_.end = std::min(range_.end, end);
    std::erase_if(picks_, [&](int64_t row) { return row >= end; });
    bundle({});
    refresh();
}

std::vector<Arrangement::Repeat> Arrangement::drop_repeats() {
    const RowRange all = range();
    const int64_t row_bytes = lens_->row_bytes();
    const int64_t piece_rows = std::min(repeat_sample_rows, most_repeat_sample_bytes / row_bytes);
    if (all.size() < 4 * repeat_sample_rows || piece_rows < least_repeats) return {};
    const auto text_of = [&](const std::vector<std::byte>& rows, int64_t i) {
        return std::string_view(reinterpret_cast<const char*>(&rows[i * row_bytes]), row_bytes);
    };
    const std::vector<std::byte> sample = read_sample(*lens_, all, piece_rows, 1);
    std::unordered_map<std::string_view, int> times;
    for (int64_t i = 0; i < piece_rows; ++i) ++times[text_of(sample, i)];
    // For each such row, its first number in each group.
    std::unordered_map<std::string_view, std::unordered_map<int32_t, int64_t>> firsts;
    for (const auto& [text, count] : times) {
        if (count >= least_repeats) firsts[text];
    }
    if (firsts.empty()) return {};

    std::vector<Repeat> repeats;
    std::vector<int64_t> kept;
    const int64_t read_rows = most_repeat_sample_bytes / row_bytes;
    std::vector<std::byte> piece(read_rows * row_bytes);
    for (int64_t begin = all.begin; begin < all.end; begin += read_rows) {
        const int64_t end = std::min(begin + read_rows, all.end);
        lens_->read({begin, end}, piece.data(), 1);
        for (int64_t i = begin; i < end; ++i) {
            const int64_t row = lens_->source_row(i);
            const auto found = firsts.find(text_of(piece, i - begin));
            const int64_t first =
                found == firsts.end()
                    ? row
                    : found->second.try_emplace(table_.groups().empty() ? 0 : groups()[i], row).first->second;
            first == row ? kept.push_back(row) : repeats.push_back({row, first});
        }
    }
    picks_ = std::move(kept);
    is_picked_ = true;
    refresh();
    return repeats;
}

std::vector<int32_t> Arrangement::choose_bundles(int64_t least_rows) const {
    constexpr int64_t samples_per_bundle = 64;
    const RowRange all = range();
    const int64_t count = std::min(all.size() / std::max(least_rows, samples_per_bundle), most_bundles);
    std::vector<int32_t> sample(count * samples_per_bundle);
    // Steps of the golden section keep clear of any period in the groups.
    for (size_t i = 0; i < sample.size(); ++i) {
        const double place = std::fmod(static_cast<double>(i) * 0.6180339887498949, 1.0);
        sample[i] = groups()[all.begin + static_cast<int64_t>(place * static_cast<double>(all.size()))];
    }
    std::ranges::sort(sample);
    std::vector<int32_t> bounds;
    for (int64_t i = 1; i < count; ++i) bounds.push_back(sample[i * samples_per_bundle - 1]);
    bounds.push_back(INT32_MAX);
    bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
    return bounds.size() > 1 ? bounds : std::vector<int32_t>();
}

void Arrangement::bundle(const std::vector<int32_t>& bounds) {
    if (bounds == bounds_) return;
    if (!bounds_.empty()) std::ranges::sort(picks_);
    bounds_ = bounds;
    if (bounds.empty()) return refresh();

    pick();
    std::vector<uint8_t> bundle_of(picks_.size());
    std::vector<int64_t> next(bounds.size() + 1);
    for (size_t i = 0; i < picks_.size(); ++i) {
        // A binary search would mispredict most of its branches.
        const int32_t group = table_.groups()[picks_[i]];
        int below = 0;
        for (const int32_t bound : bounds) below += bound < group ? 1 : 0;
        bundle_of[i] = static_cast<uint8_t>(below);
        ++next[bundle_of[i] + 1];
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    bundle_ends_.assign(next.begin() + 1, next.end());
    std::vector<int64_t> sorted(picks_.size());
    for (size_t i = 0; i < picks_.size(); ++i) sorted[next[bundle_of[i]]++] = picks_[i];
    picks_ = std::move(sorted);
    refresh();
}

std::vector<RowRange> Arrangement::bundles() const {
    if (bounds_.empty()) return {range()};
    std::vector<RowRange> all;
    for (const int64_t end : bundle_ends_) all.push_back({all.empty() ? 0 : all.back().end, end});
    return all;
}

}  // namespace knn
