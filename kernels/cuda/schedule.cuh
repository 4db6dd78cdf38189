#pragma once

// Divides a filter's work into items: one block of queries against one part of the tiles.

#include <algorithm>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

struct Schedule {
    int blocks;
    int parts;
    /// Neighbouring items, which run at the same time, cover this many parts. 1 shares the most training rows
    /// in the L2 cache; more makes room there for queries that are read again for every tile.
    int parts_abreast;

    [[nodiscard]] __host__ __device__ int items() const { return blocks * parts; }
    [[nodiscard]] __device__ int block(int item) const { return item / parts_abreast % blocks; }
    [[nodiscard]] __device__ int part(int item) const {
        return item / (parts_abreast * blocks) * parts_abreast + item % parts_abreast;
    }
};

/// The division that `workers` finish soonest, if starting an item costs as much as a tile.
inline Schedule make_schedule(const FilterWork& work, int block_queries, int workers, bool queries_stay) {
    const int tiles = work.tiles.count;
    const auto blocks = static_cast<int>(divide_up(work.set.count, block_queries));
    const int abreast = queries_stay ? 1 : std::min(tiles, 6);
    const auto duration = [&](int parts) {
        return divide_up(int64_t{blocks} * parts, workers) * (divide_up(tiles, parts) + 1);
    };
    int best = abreast;
    for (int parts = abreast; parts <= std::min(tiles, workers * abreast); parts += abreast) {
        if (duration(parts) < duration(best)) best = parts;
    }
    return {blocks, best, abreast};
}

}  // namespace knn::cuda
