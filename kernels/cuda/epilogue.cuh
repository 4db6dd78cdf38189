#pragma once

// The threshold test that both tensor-core filters run on their accumulators, in registers.
//
// A thread holds two queries, eight apart. Of every eight training rows it holds two neighbouring ones:
// sums[4 * j + 2 * query + row] belongs to the training row 8 * j + 2 * (lane % 4) + row.

#include <climits>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

/// One of a thread's queries.
template <OperandType type>
struct Watch {
    int query;  ///< −1 for padding, and once its list has overflowed
    float cut_value;

    [[nodiscard]] __device__ CutTerms terms(const Queries& queries) const {
        return queries.terms[max(query, 0)];
    }

    __device__ void aim(CutTerms own, CutTerms tile) {
        cut_value = query < 0 || tile.offset == INFINITY ? INFINITY : cut(own, tile);
    }

    [[nodiscard]] __device__ bool passes(int sum) const {
        return type == OperandType::int8 ? sum >= integer_cut() : !(__int_as_float(sum) < cut_value);
    }

    /// Any accumulator that passes is at least this as an integer. Positive floats order as their bits do,
    /// and Hopper takes the maximum of three integers in one instruction.
    [[nodiscard]] __device__ int integer_cut() const {
        if constexpr (type == OperandType::int8)
            return isnan(cut_value) ? INT_MIN : __float2int_ru(cut_value);
        return cut_value > 0 ? __float_as_int(cut_value) : INT_MIN;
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

/// Finds the pairs that pass their query's cut, and appends them to its candidates. The last hits found are
/// written only by flush(), so that the atomic addition that makes room for them can take its time.
template <OperandType type>
class HitFinder {
public:
    __device__ explicit HitFinder(bool has_spares) : has_spares_(has_spares) {}

    /// `first_position` is that of the warp's first training row.
    template <int size>
    __device__ void search(const int (&sums)[size], Watch<type> (&watches)[2], int first_position,
                           const Queries& queries, const Train& train) {
        constexpr int groups = size / detail::group_size;
        unsigned promising = 0;
#pragma unroll
        for (int query = 0; query < 2; ++query) {
            int maxima[groups / 2];
            int maximum = INT_MIN;
#pragma unroll
            for (int i = 0; i < groups / 2; ++i) {
                maxima[i] = detail::group_maximum(sums, 2 * i + query);
                maximum = max(maximum, maxima[i]);
            }
            const int integer_cut = watches[query].integer_cut();
            if (maximum < integer_cut) continue;
#pragma unroll
            for (int i = 0; i < groups / 2; ++i)
                promising |= maxima[i] >= integer_cut ? 1U << (2 * i + query) : 0;
        }

        for (; promising != 0; promising &= promising - 1) {
            write_held(watches, queries);
            const int group = __ffs(static_cast<int>(promising)) - 1;
            detail::copy_group<0, groups>(sums, group, held_);
            position_ = first_position + 32 * (group / 2) + 2 * static_cast<int>(threadIdx.x % 4);
            reserve(group % 2 != 0 ? watches[1] : watches[0], queries, train);
        }
        __syncwarp();
    }

    __device__ void flush(Watch<type> (&watches)[2], const Queries& queries) {
        write_held(watches, queries);
        __syncwarp();
    }

private:
    __device__ void reserve(Watch<type> watched, const Queries& queries, const Train& train) {
        query_ = watched.query;
        if (query_ < 0) return;
#pragma unroll
        for (int i = 0; i < detail::group_size; ++i) hits_ |= watched.passes(held_[i]) ? 1U << i : 0;
        // A query's own group may be nearest, and hits that are not wanted would flood its candidates.
        if (queries.admission.is_grouped()) {
            const int own = queries.admission.query_groups[query_];
#pragma unroll
            for (int i = 0; i < detail::group_size; i += 2) {
                const int2 two = __ldg(reinterpret_cast<const int2*>(train.groups + position_ + 4 * i));
                hits_ &= ~((queries.admission.admits_group(own, two.x) ? 0 : 1U << i) |
                           (queries.admission.admits_group(own, two.y) ? 0 : 2U << i));
            }
        }
        if (has_spares_) {
#pragma unroll 1
            for (int i = 0; i < detail::group_size; ++i)
                hits_ &= ~(train.is_spare(position_ + 8 * (i / 2) + i % 2) ? 1U << i : 0);
        }
        if (hits_ != 0) index_ = atomicAdd(&queries.counts[query_], __popc(hits_));
    }

    __device__ void write_held(Watch<type> (&watches)[2], const Queries& queries) {
#pragma unroll 1
        for (; hits_ != 0; hits_ &= hits_ - 1, ++index_) {
            if (index_ >= queries.capacity) {
                for (Watch<type>& watched : watches)
                    watched.query = watched.query == query_ ? -1 : watched.query;
                continue;
            }
            const int i = __ffs(static_cast<int>(hits_)) - 1;
            const auto of_two = [&](int first) { return (i & 1) != 0 ? held_[first + 1] : held_[first]; };
            const auto of_four = [&](int first) { return (i & 2) != 0 ? of_two(first + 2) : of_two(first); };
            const int sum = (i & 4) != 0 ? of_four(4) : of_four(0);
            const int64_t candidate = queries.first_candidate(query_) + index_;
            queries.places[candidate] = position_ + 8 * (i / 2) + i % 2;
            queries.values[candidate].accumulator =
                type == OperandType::int8 ? __int2float_rn(sum) : __int_as_float(sum);
        }
    }

    bool has_spares_;
    int held_[detail::group_size] = {};
    unsigned hits_ = 0;  ///< a bit for each of held_ that has yet to be written
    int query_ = 0;
    int position_ = 0;
    int index_ = 0;
};

}  // namespace knn::cuda
