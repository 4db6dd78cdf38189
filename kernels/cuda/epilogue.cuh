#pragma once

// The threshold test that both tensor-core filters run on their accumulators, in registers.
//
// A thread holds two queries, eight apart. Of every eight training rows it holds two neighbouring ones:
// sums[4 * j + 2 * query + row] belongs to the training row 8 * j + 2 * (lane % 4) + row.

#include <climits>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

/// How many of a tile's rows are spare.
enum class Spares { none, some, all };

/// What a cut needs to know of a tile.
struct TileCut {
    CutTerms terms;
    Spares spares;

    __device__ static TileCut of(const Train& train, int tile) {
        const TileRepeats repeats = train.tile_repeats[tile];
        return {train.tile_terms[tile], repeats.fewest > train.useful_repeats ? Spares::all
                                        : repeats.most > train.useful_repeats ? Spares::some
                                                                              : Spares::none};
    }
};

/// One of a thread's queries.
template <OperandType type>
struct Watch {
    int query;  ///< −1 for padding, and once its list has overflowed
    /// An accumulator passes unless it is below this, which is of the same type.
    int cut_bits;

    [[nodiscard]] __device__ CutTerms terms(const Queries& queries) const {
        return queries.terms[max(query, 0)];
    }

    __device__ void aim(CutTerms own, TileCut tile) {
        const float found = cut(own, tile.terms);
        const float value = query < 0 || tile.spares == Spares::all ? INFINITY : fmaxf(found, -INFINITY);
        cut_bits = type == OperandType::int8 ? __float2int_ru(value) : __float_as_int(value);
    }

    /// Call it after placing hits has failed. The hits of a query that has overflowed are of no use.
    __device__ void drop_if_full(const Queries& queries) {
        if (query >= 0 && __ldcg(&queries.counts[query]) > queries.capacity) query = -1;
    }
};

template <OperandType type>
__device__ Watch<type> watch(QuerySet set, int member) {
    return {member < set.count ? set[member] : -1, 0};
}

namespace detail {

/// A group is eight accumulators of one query, which span 32 training rows. Even groups are the first
/// query's.
inline constexpr int group_size = 8;

__device__ constexpr int group_member(int group, int i) {
    return 16 * (group / 2) + 2 * (group % 2) + 4 * (i / 2) + i % 2;
}

template <int size>
__device__ int group_maximum(const int (&sums)[size], int group) {
    const auto at = [&](int i) { return sums[group_member(group, i)]; };
    return __vimax3_s32(__vimax3_s32(at(0), at(1), at(2)), __vimax3_s32(at(3), at(4), at(5)),
                        max(at(6), at(7)));
}

/// Registers cannot be indexed at run time, so this branches to the right copy.
template <int first, int count, int size>
__device__ void copy_group(const int (&sums)[size], int group, int (&out)[group_size]) {
    if constexpr (count == 1) {
#pragma unroll
        for (int i = 0; i < group_size; ++i) {
            asm volatile("mov.b32 %0, %1;" : "=r"(out[i]) : "r"(sums[group_member(first, i)]));
        }
    } else if (group < first + count / 2) {
        copy_group<first, count / 2>(sums, group, out);
    } else {
        copy_group<first + count / 2, count / 2>(sums, group, out);
    }
}

}  // namespace detail

/// A bit for each of a thread's groups that has an accumulator which passes. The whole warp must call it, and
/// `use` is called, by all of it, only if some thread has one.
template <OperandType type, int size, typename Use>
__device__ void find_groups(const int (&sums)[size], const Watch<type> (&watches)[2], Use use) {
    constexpr int groups = size / detail::group_size;
    // Positive floats order as their bits do, and Hopper takes the maximum of three integers in one
    // instruction.
    int maxima[groups];
    int tops[2] = {INT_MIN, INT_MIN};
#pragma unroll
    for (int group = 0; group < groups; ++group) {
        maxima[group] = detail::group_maximum(sums, group);
        tops[group % 2] = max(tops[group % 2], maxima[group]);
    }
    const bool is_negative =
        type == OperandType::float16 && min(watches[0].cut_bits, watches[1].cut_bits) <= 0;
    if (!__any_sync(~0U, is_negative | (tops[0] >= watches[0].cut_bits) | (tops[1] >= watches[1].cut_bits)))
        return;

    unsigned found = 0;
    if (type == OperandType::float16 && __any_sync(~0U, is_negative)) {
#pragma unroll
        for (int group = 0; group < groups; ++group) {
            float maximum = -INFINITY;
#pragma unroll
            for (int i = 0; i < detail::group_size; ++i)
                maximum = fmaxf(maximum, __int_as_float(sums[detail::group_member(group, i)]));
            found |= maximum < __int_as_float(watches[group % 2].cut_bits) ? 0 : 1U << group;
        }
    } else {
#pragma unroll
        for (int group = 0; group < groups; ++group)
            found |= maxima[group] >= watches[group % 2].cut_bits ? 1U << group : 0;
    }
    use(found);
}

/// A group, taken out of the accumulators.
template <OperandType type>
struct alignas(16) Hits {
    int sums[detail::group_size];
    Watch<type> watched;
    int position;

    /// `first_position` is that of the warp's first training row.
    template <int size>
    __device__ static Hits of(const int (&all)[size], const Watch<type> (&watches)[2], int group,
                              int first_position) {
        Hits hits;
        detail::copy_group<0, size / detail::group_size>(all, group, hits.sums);
        hits.watched = group % 2 != 0 ? watches[1] : watches[0];
        hits.position = first_position + 32 * (group / 2) + 2 * static_cast<int>(threadIdx.x % 4);
        return hits;
    }

    [[nodiscard]] __device__ int position_of(int i) const { return position + 8 * (i / 2) + i % 2; }

    /// A bit for each.
    [[nodiscard]] __device__ unsigned passing() const {
        unsigned wanted = 0;
#pragma unroll
        for (int i = 0; i < detail::group_size; ++i) {
            const bool is_below = type == OperandType::int8
                                      ? sums[i] < watched.cut_bits
                                      : __int_as_float(sums[i]) < __int_as_float(watched.cut_bits);
            wanted |= is_below ? 0 : 1U << i;
        }
        return wanted;
    }

    /// Room among the query's candidates.
    struct Claim {
        /// A bit for each hit.
        unsigned wanted = 0;
        int index = 0;
    };

    /// For those that pass. Nothing waits for the answer until place().
    __device__ Claim claim(const Queries& queries, const Train& train, bool has_spares) const {
        const int query = watched.query;
        unsigned wanted = passing();
        if (query < 0 || wanted == 0) return {};
        // A query's own group may be nearest, and hits that are not wanted would flood its candidates. So
        // would spares.
        if (queries.admission.is_grouped()) {
            const int own = queries.admission.query_groups[query];
#pragma unroll
            for (int i = 0; i < detail::group_size; ++i)
                wanted &= ~(queries.admission.admits_group(own, train.groups[position_of(i)]) ? 0 : 1U << i);
        } else if (has_spares) {
#pragma unroll
            for (int i = 0; i < detail::group_size; ++i)
                wanted &= ~(train.is_spare(position_of(i)) ? 1U << i : 0);
        }
        return {wanted, wanted == 0 ? 0 : atomicAdd(&queries.counts[query], __popc(wanted))};
    }

    /// Makes candidates of what was claimed. False if there was no room.
    __device__ bool place(const Queries& queries, Claim claimed) const {
        const auto [wanted, index] = claimed;
        const int query = watched.query;
        if (wanted == 0) return true;
        if (index + __popc(wanted) > queries.capacity) return false;
        int* places = queries.places + queries.first_candidate(query) + index;
        CandidateValue* values = queries.values + queries.first_candidate(query) + index;
#pragma unroll
        for (int i = 0; i < detail::group_size; ++i) {
            if ((wanted >> i & 1) == 0) continue;
            *places++ = position_of(i);
            values++->accumulator =
                type == OperandType::int8 ? __int2float_rn(sums[i]) : __int_as_float(sums[i]);
        }
        return true;
    }
};

}  // namespace knn::cuda
