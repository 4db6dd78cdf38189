#include "storage/export/connectivities.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/units.hpp"

namespace knn {
namespace {

constexpr int64_t links_at_once = int64_t{1} << 19;

}  // namespace

// A weight is 1 up to the nearest neighbour that is apart from the row, and falls from there, so that the sum
// is log2 of their number with the row's own. UMAP rounds the distances to float32.
std::vector<float> memberships(std::span<const double> distances) {
    std::vector<double> rounded;
    for (const double one : distances)
        rounded.push_back(one < 1e38 && one > 1e-37 ? static_cast<float>(one) : one);
    const auto apart = std::ranges::upper_bound(rounded, 0.0);
    const double rho = apart == rounded.end() ? 0 : *apart;
    const auto strength = [&](double distance, double sigma) {
        return distance > rho ? std::exp((rho - distance) / sigma) : 1;
    };

    const auto count = static_cast<double>(rounded.size() + 1);
    double sigma = 1;
    double low = 0;
    double high = HUGE_VAL;
    for (int step = 0; step < 64; ++step) {
        double excess = -std::log2(count);
        for (const double distance : rounded) excess += strength(distance, sigma);
        if (std::fabs(excess) < 1e-5) break;
        (excess > 0 ? high : low) = sigma;
        sigma = std::isinf(high) ? 2 * sigma : (low + high) / 2;
    }
    sigma = std::max(sigma, 1e-3 * (std::accumulate(rounded.begin(), rounded.end(), 0.0) / count));

    std::vector<float> weights;
    for (const double distance : rounded) weights.push_back(static_cast<float>(strength(distance, sigma)));
    return weights;
}

Connectivities::Connectivities(int64_t rows, int64_t edges, const std::string& folder)
    : rows_(rows),
      band_rows_(std::clamp<int64_t>(rows / (2 * edges / links_at_once + 1), 1, links_at_once)),
      store_(32 * mebibyte, folder),
      bands_(divide_up(rows, band_rows_)) {}

void Connectivities::add(int64_t row, std::span<const int64_t> neighbors, std::span<const float> weights) {
    for (size_t i = 0; i < neighbors.size() && weights[i] > 0; ++i) {
        pending_.push_back({row, neighbors[i], weights[i]});
        pending_.push_back({neighbors[i], row, weights[i]});
    }
    if (std::ssize(pending_) >= links_at_once) store_pending();
}

void Connectivities::store_pending() {
    std::ranges::sort(pending_, {}, &Link::row);
    for (auto first = pending_.begin(), end = first; first != pending_.end(); first = end) {
        const int64_t band = first->row / band_rows_;
        end = std::ranges::lower_bound(first, pending_.end(), (band + 1) * band_rows_, {}, &Link::row);
        const int64_t begin = store_.size();
        store_.append(std::as_bytes(std::span(first, end)));
        bands_[band].push_back({begin, store_.size()});
    }
    pending_.clear();
}

void Connectivities::for_each_band(const Visitor& visit) {
    store_pending();
    std::vector<Link>& links = pending_;
    const auto place = [](const Link& link) { return std::pair(link.row, link.column); };
    for (int64_t band = 0; band < std::ssize(bands_); ++band) {
        int64_t bytes = 0;
        for (const RowRange stretch : bands_[band]) bytes += stretch.size();
        links.resize(bytes / sizeof(Link));
        store_.gather(bands_[band], std::as_writable_bytes(std::span(links)));
        std::ranges::sort(links, {}, place);
        // Where two rows hold each other, the link is there if either is: a + b - ab.
        size_t count = 0;
        for (const Link& link : links) {
            if (count == 0 || place(links[count - 1]) != place(link)) {
                links[count++] = link;
            } else {
                float& weight = links[count - 1].weight;
                weight = weight + link.weight - weight * link.weight;
            }
        }
        visit({band * band_rows_, std::min(rows_, (band + 1) * band_rows_)}, std::span(links).first(count));
    }
    links.clear();
}

}  // namespace knn
