#pragma once

// The 32 lanes of a warp, which go through the same code together. On a GPU each is a thread, and on the host
// they are a loop, so that tests without a GPU run the very code of the kernels.
//
// A plain variable has the same value in every lane, and only such values may steer a branch around these
// functions.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/neighbor.hpp"

namespace knn::tree {

inline constexpr int warp_lanes = 32;
/// Bit i is lane i.
using LaneMask = uint32_t;
inline constexpr LaneMask all_lanes = UINT32_MAX;

/// A value for each lane. A lane may index it only with its own number.
template <typename T>
struct Lanes {
#ifdef __CUDA_ARCH__
    T own;

    KNN_HOST_DEVICE T& operator[](int /*lane*/) {
        return own;
    }
    KNN_HOST_DEVICE const T& operator[](int /*lane*/) const {
        return own;
    }
#else
    std::array<T, warp_lanes> each;

    KNN_HOST_DEVICE T& operator[](int lane) {
        return each[lane];
    }
    KNN_HOST_DEVICE const T& operator[](int lane) const {
        return each[lane];
    }
#endif
};

template <typename Use>
KNN_HOST_DEVICE void each_lane(const Use& use) {
#ifdef __CUDA_ARCH__
    use(static_cast<int>(threadIdx.x % warp_lanes));
#else
    for (int lane = 0; lane < warp_lanes; ++lane) use(lane);
#endif
}

/// make(lane), for each lane.
template <typename Make>
KNN_HOST_DEVICE auto per_lane(const Make& make) {
    Lanes<decltype(make(0))> values;
    each_lane([&](int lane) { values[lane] = make(lane); });
    return values;
}

template <typename Test>
KNN_HOST_DEVICE LaneMask lanes_where(const Test& test) {
    LaneMask mask = 0;
#ifdef __CUDA_ARCH__
    each_lane([&](int lane) { mask = __ballot_sync(all_lanes, test(lane)); });
#else
    each_lane([&](int lane) { mask |= (test(lane) ? 1U : 0U) << lane; });
#endif
    return mask;
}

KNN_HOST_DEVICE inline bool has_lane(LaneMask mask, int lane) {
    return (mask >> lane & 1U) != 0;
}

KNN_HOST_DEVICE inline int first_lane(LaneMask mask) {
#ifdef __CUDA_ARCH__
    return __ffs(mask) - 1;
#else
    return std::countr_zero(mask);
#endif
}

KNN_HOST_DEVICE inline int count_lanes(LaneMask mask) {
#ifdef __CUDA_ARCH__
    return __popc(mask);
#else
    return std::popcount(mask);
#endif
}

/// The entry of any lane. Within each_lane(), all must call it, and none may be changing `entries`.
KNN_HOST_DEVICE inline Neighbor from_lane(const Lanes<Neighbor>& entries, int source) {
#ifdef __CUDA_ARCH__
    return {__shfl_sync(all_lanes, entries.own.key, source), __shfl_sync(all_lanes, entries.own.row, source)};
#else
    return entries[source];
#endif
}

KNN_HOST_DEVICE inline uint32_t least_of(const Lanes<uint32_t>& values) {
#ifndef __CUDA_ARCH__
    return std::ranges::min(values.each);
#elif __CUDA_ARCH__ >= 800
    return __reduce_min_sync(all_lanes, values.own);
#else
    uint32_t least = values.own;
    for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
        least = min(least, __shfl_xor_sync(all_lanes, least, distance));
    return least;
#endif
}

/// Lets each lane read what the others have written.
KNN_HOST_DEVICE inline void synchronize_lanes() {
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
}

}  // namespace knn::tree
