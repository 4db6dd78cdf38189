#pragma once

// What a warp of the Hopper filter does with a tile's sums.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/ptx.cuh"

namespace knn::cuda {

/// The two groups of a thread that have the same rows, as they lie in its registers.
struct alignas(16) QueuedHits {
    int sums[2 * detail::group_size];
    int cut_bits[2];
    /// Of the first query, in the set.
    int member;
    /// It is even, and has 1 added if the tile has spares.
    int position;
};

/// More would take shared memory from the ring.
inline constexpr int queue_length = 28;

/// Placing a hit takes a warp about as long as a tile's product, and its warpgroup waits for it. So a warp
/// saves hits up in shared memory, and places them when it has one for nearly every thread.
template <OperandType type>
class HitQueue {
public:
    __device__ explicit HitQueue(QueuedHits* entries) : entries_(entries) {}

    /// As for find_groups(). Most tiles of narrow rows have a hit, so this takes no branch that depends on
    /// where.
    __device__ void add(unsigned found, const int (&sums)[128], Watch<type> (&watches)[2], int member,
                        int first_position, const FilterWork& work) {
        const auto lane = static_cast<int>(threadIdx.x % 32);
        unsigned left = (found | found >> 1) & 0x5555;
        for (unsigned owners = __ballot_sync(~0U, left != 0); owners != 0;
             owners = __ballot_sync(~0U, left != 0)) {
            const int place = count_ + __popc(owners & ~(~0U << lane));
            const unsigned taken = place < queue_length ? left & -left : 0;
            left ^= taken;
            const uint32_t entry = ptx::shared_address(entries_) + place * sizeof(QueuedHits);
            // The compiler would make a branch of adjacent stores that have one condition.
#pragma unroll
            for (int store = 0; store < 32; ++store) {
                const int* four = sums + store % 8 * 16 + store / 8 * 4;
                ptx::store_if(taken & 1U << store % 8 * 2, entry + store / 8 * 16, four[0], four[1], four[2],
                              four[3]);
            }
            ptx::store_if(taken, entry + offsetof(QueuedHits, cut_bits), watches[0].cut_bits,
                          watches[1].cut_bits, member,
                          first_position + 16 * (31 - __clz(static_cast<int>(taken))) + 2 * (lane % 4));
            count_ += __popc(owners);
            if (count_ >= queue_length && !flush(work)) {
                for (Watch<type>& watched : watches) watched.drop_if_full(work.queries);
            }
        }
    }

    /// Claims room for the queue's hits, and places those of the call before, so that it never waits for
    /// memory. False if some query had no room.
    __device__ bool flush(const FilterWork& work) {
        const auto lane = static_cast<int>(threadIdx.x % 32);
        bool fits = true;
        __syncwarp();
        const bool has_entry = lane < min(count_, queue_length);
        const QueuedHits& entry = entries_[has_entry ? lane : 0];
        const auto hits_of = [&](int query) {
            Hits<type> hits;
#pragma unroll
            for (int i = 0; i < detail::group_size; ++i)
                hits.sums[i] = entry.sums[detail::group_member(0, i) + 2 * query];
            hits.watched = {-1, entry.cut_bits[query]};
            hits.position = entry.position & ~1;
            return hits;
        };
        // Nearly always only one of the two queries has any.
        unsigned left = has_entry ? min(hits_of(0).passing(), 1) | min(hits_of(1).passing(), 1) << 1 : 0;
        do {
            fits &= pending_.place(work.queries, claim_);
            claim_ = {};
            if (left == 0) break;
            const int query = left == 2 ? 1 : 0;
            left &= left - 1;
            pending_ = hits_of(query);
            pending_.watched.query = watch<type>(work.set, entry.member + 8 * query).query;
            claim_ = pending_.claim(work.queries, work.train, (entry.position & 1) != 0);
        } while (left != 0);
        __syncwarp();
        count_ = 0;
        return __all_sync(~0U, fits);
    }

private:
    QueuedHits* entries_;
    int count_ = 0;
    Hits<type> pending_{};
    typename Hits<type>::Claim claim_;
};

/// The best that a thread has seen of one query in a run of tiles. See FilterWork::seed_run.
struct Seed {
    float score = -INFINITY;
    float accumulator = -INFINITY;
    int first_position = 0;
};

/// Takes a warp's queries through the tiles of one item after another. The whole warp calls each function.
template <OperandType type>
class TileTester {
public:
    __device__ TileTester(const FilterWork& work, QueuedHits* queued) : work_(work), queue_(queued) {}

    __device__ void begin(int first_member, TileSet tiles) {
        member_ = first_member + lane() / 4;
        for (int i = 0; i < 2; ++i) {
            watches_[i] = watch<type>(work_.set, member_ + 8 * i);
            terms_[i] = watches_[i].terms(work_.queries);
        }
        tiles_ = tiles;
        seeds_ = 0;
        run_end_ = work_.seed_run;
    }

    /// Turns to the next tile, once all sums of the last have been tested.
    __device__ void aim(int number) {
        // A load for each tile would take longer than a narrow product, so each lane loads one of the
        // next 32.
        if (number % 32 == 0) {
            own_tile_ = tiles_[number + lane()];
            own_cut_ = TileCut::of(work_.train, own_tile_);
        }
        const auto take = [&](auto value) { return __shfl_sync(~0U, value, number); };
        const CutTerms& own = own_cut_.terms;
        TileCut tile;
        tile.terms = {take(own.offset), take(own.residual_weight), take(own.length_weight),
                      take(own.inverse_scale)};
        tile.spares = static_cast<Spares>(take(static_cast<int>(own_cut_.spares)));
        has_spares_ = tile.spares != Spares::none;
        first_position_ = take(own_tile_) * tile_rows;
        if (work_.seed_run == 0) {
            for (int i = 0; i < 2; ++i) watches_[i].aim(terms_[i], tile);
            return;
        }
        if (number == run_end_) end_run();
        tile_scale_ = __fdividef(1, tile.terms.inverse_scale);
        tile_offset_ = tile.spares == Spares::all ? INFINITY : tile.terms.offset;
    }

    __device__ void test(const int (&sums)[128]) {
        if (work_.seed_run > 0) return keep_best(sums);
        find_groups(sums, watches_, [&](unsigned found) {
            queue_.add(found, sums, watches_, member_, first_position_ + (has_spares_ ? 1 : 0), work_);
        });
    }

    /// After an item's last tile.
    __device__ void end() {
        if (work_.seed_run > 0) end_run();
    }

    /// After the last item.
    __device__ void finish() {
#pragma unroll 1
        for (int i = 0; i < 2; ++i) queue_.flush(work_);
    }

private:
    __device__ static int lane() {
        return static_cast<int>(threadIdx.x % 32);
    }

    // Among floats that are all negative this takes the least, which only loosens a guess.
    __device__ void keep_best(const int (&sums)[128]) {
        int tops[2] = {INT_MIN, INT_MIN};
#pragma unroll
        for (int i = 0; i < 128; i += 2)
            tops[i / 2 % 2] = __vimax3_s32(tops[i / 2 % 2], sums[i], sums[i + 1]);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const float top = type == OperandType::int8 ? __int2float_rn(tops[i]) : __int_as_float(tops[i]);
            const float score = top * tile_scale_ - tile_offset_ * terms_[i].inverse_scale;
            if (score > best_[i].score) best_[i] = {score, top, first_position_};
        }
    }

    __device__ void end_run() {
        const Queries& queries = work_.queries;
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            if (const int query = watches_[i].query; query >= 0) {
                const int64_t candidate = queries.first_candidate(query) + seeds_ + lane() % seeds_per_run;
                queries.places[candidate] = best_[i].first_position + tile_rows - 1;
                queries.values[candidate].accumulator = best_[i].accumulator;
                if (lane() % seeds_per_run == 0) queries.counts[query] = seeds_ + seeds_per_run;
            }
            best_[i] = {};
        }
        seeds_ += seeds_per_run;
        run_end_ += work_.seed_run;
    }

    const FilterWork& work_;
    HitQueue<type> queue_;
    int member_ = 0;
    Watch<type> watches_[2];
    CutTerms terms_[2];
    TileSet tiles_;
    int own_tile_ = 0;
    TileCut own_cut_{};
    int first_position_ = 0;
    bool has_spares_ = false;

    Seed best_[2];
    float tile_scale_ = 1;
    float tile_offset_ = 0;
    int seeds_ = 0;
    int run_end_ = 0;
};

}  // namespace knn::cuda
