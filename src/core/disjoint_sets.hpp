#pragma once

#include "core/host_device.hpp"

namespace knn {

/// Returns what was there.
template <typename Integer>
KNN_HOST_DEVICE Integer add_atomically(Integer* to, Integer amount) {
#ifdef __CUDA_ARCH__
    return atomicAdd(to, amount);
#else
    return __atomic_fetch_add(to, amount, __ATOMIC_RELAXED);
#endif
}

/// Union-find for any number of threads, on the host or a device. A member's parent is never above it, so the
/// root of a set is its lowest member, whatever the order of the unions.
template <typename Member>
struct DisjointSets {
    /// At first each member's own number.
    Member* parents = nullptr;

    [[nodiscard]] KNN_HOST_DEVICE Member root(Member member) const {
        for (Member parent = load(member); parent != member; parent = load(member)) {
            // Only a root is ever given a new set, so any ancestor will do as a parent.
            const Member above = load(parent);
            if (above != parent) store(member, above);
            member = above;
        }
        return member;
    }

    /// Returns the root of both, as it was at some moment.
    KNN_HOST_DEVICE Member unite(Member a, Member b) const {
        for (;;) {
            a = root(a);
            b = root(b);
            const Member low = a < b ? a : b;
            if (a == b || adopt(a < b ? b : a, low)) return low;
        }
    }

private:
#ifdef __CUDA_ARCH__
    __device__ Member load(Member member) const {
        return static_cast<volatile Member*>(parents)[member];
    }
    __device__ void store(Member member, Member parent) const {
        static_cast<volatile Member*>(parents)[member] = parent;
    }
    __device__ bool adopt(Member orphan, Member parent) const {
        return atomicCAS(parents + orphan, orphan, parent) == orphan;
    }
#else
    [[nodiscard]] Member load(Member member) const {
        return __atomic_load_n(parents + member, __ATOMIC_RELAXED);
    }
    void store(Member member, Member parent) const {
        __atomic_store_n(parents + member, parent, __ATOMIC_RELAXED);
    }
    /// False if `orphan` is no longer a root.
    [[nodiscard]] bool adopt(Member orphan, Member parent) const {
        return __atomic_compare_exchange_n(parents + orphan, &orphan, parent, false, __ATOMIC_RELAXED,
                                           __ATOMIC_RELAXED);
    }
#endif
};

}  // namespace knn
