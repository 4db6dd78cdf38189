// The filters. A group of SIDE x SIDE work-items takes a square of pairs, and each item 8 x 8 of them in registers.
// Columns pass through local memory a slab at a time.

#define BLOCK (8 * SIDE)
#define SLAB 16

enum { PRODUCTS, SQUARES, MAGNITUDES, LARGEST, BITS };

// The error bound allows a product to be fused or not, so a device may use whichever is quick.
#if HAS_FMA
#define MULTIPLY_ADD fma
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

// Bit counts are kept as integers, in the bits of the sums.
__attribute__((always_inline)) float8 add_column(int kind, float8 sums, uint query, uint8 train) {
    if (kind == BITS) return as_float8(as_uint8(sums) + popcount(train ^ query));
    if (kind == PRODUCTS) return MULTIPLY_ADD((float8)(as_float(query)), as_float8(train), sums);
    const float8 difference = as_float(query) - as_float8(train);
    if (kind == MAGNITUDES) return sums + fabs(difference);
    if (kind == LARGEST) return fmax(sums, fabs(difference));
    return MULTIPLY_ADD(difference, difference, sums);
}

// An item's eight rows are two runs of four, so that a wavefront reads local memory without conflicts.
int own_row(int item, int i) {
    return i / 4 * (BLOCK / 2) + 4 * item + i % 4;
}

__attribute__((always_inline)) uint8 own_values(local const uint4* slab, int column, int item) {
    return (uint8)(slab[column * (BLOCK / 4) + item], slab[column * (BLOCK / 4) + SIDE + item]);
}

// Tests each pair against its own row's cut, so that an outlier does not let its neighbours through.
void append_hits(Parameters p, int query, float4 terms, float8 scores, int first_slot, int item,
                 global const float4* train_terms, global const int* train_copies, global int* counts,
                 global int* places, global uint2* values) {
    float each[8];
    vstore8(scores, 0, each);
    for (int j = 0; j < 8; ++j) {
        const int slot = first_slot + own_row(item, j);
        if (train_terms[slot].w == 0 || each[j] < cut(terms, train_terms[slot])) continue;
        if (is_spare(p, train_copies, slot)) continue;
        const int index = atomic_inc(&counts[query]);
        if (index >= p.capacity) return;
        places[(long)query * p.capacity + index] = slot;
        values[(long)query * p.capacity + index] = (uint2)(as_uint(each[j]), 0);
    }
}

__attribute__((always_inline)) float4 weakest_of_own(global const float4* train_terms, int first_slot, int item) {
    float4 weakest = train_terms[first_slot + own_row(item, 0)];
    for (int j = 1; j < 8; ++j) weakest = weakest_terms(weakest, train_terms[first_slot + own_row(item, j)]);
    return weakest;
}

__attribute__((always_inline)) float best_of(float8 scores) {
    const float4 four = fmax(scores.lo, scores.hi);
    const float2 two = fmax(four.lo, four.hi);
    return fmax(two.x, two.y);
}

#define EACH_QUERY(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)

__attribute__((always_inline)) void filter(int kind, Parameters p, global const uint* train_operand,
                                           global const float4* train_terms, global const int* train_copies,
                                           global const uint* query_operand,
                                           global const float4* query_terms, global int* counts, global int* places,
                                           global uint2* values, global const int* rosters, local int* queries,
                                           local uint4* query_slab, local uint4* train_slab) {
    const int item = get_local_id(0);
    const int query_item = item / SIDE;
    const int row_item = item % SIDE;
    const int query_blocks = (p.count + BLOCK - 1) / BLOCK;
    const int first_member = (int)get_group_id(0) % query_blocks * BLOCK;
    const int row_block = (int)get_group_id(0) / query_blocks;
    const int first_slot = tile_slot(p, row_block / (TILE_ROWS / BLOCK)) + row_block % (TILE_ROWS / BLOCK) * BLOCK;
    for (int i = item; i < BLOCK; i += SIDE * SIDE) queries[i] = query_of(p, rosters, min(first_member + i, p.count - 1));

#define DECLARE(i) float8 sums##i = 0;
    EACH_QUERY(DECLARE)
    for (int first = 0; first < p.operand_columns; first += SLAB) {
        const int width = min(SLAB, p.operand_columns - first);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int row = item % BLOCK; row < BLOCK; row += SIDE * SIDE) {
            global const uint* query = query_operand + operand_index(p, queries[row], first);
            global const uint* train = train_operand + operand_index(p, first_slot + row, first);
#pragma unroll
            for (int step = 0; step < SLAB; step += (SIDE + 7) / 8) {
                const int column = step + item / BLOCK;
                ((local uint*)query_slab)[column * BLOCK + row] = query[min(column, width - 1) * TILE_ROWS];
                ((local uint*)train_slab)[column * BLOCK + row] = train[min(column, width - 1) * TILE_ROWS];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
        for (int column = 0; column < width; ++column) {
            const uint8 q = own_values(query_slab, column, query_item);
            const uint8 x = own_values(train_slab, column, row_item);
#define ADD(i) sums##i = add_column(kind, sums##i, q.s##i, x);
            EACH_QUERY(ADD)
        }
    }

#define SCORE(i) sums##i = kind == PRODUCTS ? sums##i : kind == BITS ? -convert_float8(as_uint8(sums##i)) : -sums##i;
    EACH_QUERY(SCORE)

    // Bit i: query i may want one of the rows. Bit 8 + j: row j, as a query, may want one of the queries.
    uint wanting = 0;
    float4 weakest = weakest_of_own(train_terms, first_slot, row_item);
#define TEST_QUERY(i)                                                                        \
    wanting |= first_member + own_row(query_item, i) < p.count &&                            \
                       !(best_of(sums##i) < cut(query_terms[queries[own_row(query_item, i)]], weakest)) \
                   ? 1 << i                                                                  \
                   : 0;
    EACH_QUERY(TEST_QUERY)
    // In a self-join a row has the same numbers on either side, so a score serves with the roles exchanged. The
    // queries are then whole tiles, in their own order.
    const int first_query = p.first + first_member;
    if (first_slot >= p.first_mirrored) {
        weakest = weakest_of_own(train_terms, first_query, query_item);
        const float8 best = fmax(fmax(fmax(sums0, sums1), fmax(sums2, sums3)), fmax(fmax(sums4, sums5), fmax(sums6, sums7)));
#define TEST_ROW(j) \
    wanting |= best.s##j < cut(query_terms[min(first_slot + own_row(row_item, j), p.end - 1)], weakest) ? 0 : 256 << j;
        EACH_QUERY(TEST_ROW)
    }

    // One loop for all sixteen. With a copy of append_hits() for each, narrow rows take twice as long.
    while (wanting != 0) {
        const int bit = 31 - clz(wanting);
        wanting ^= 1 << bit;
        float8 scores = 0;
#define PICK(i)                                                                                                       \
    case i: scores = sums##i; break;                                                                                  \
    case 8 + i:                                                                                                       \
        scores = (float8)(sums0.s##i, sums1.s##i, sums2.s##i, sums3.s##i, sums4.s##i, sums5.s##i, sums6.s##i, sums7.s##i); \
        break;
        switch (bit) { EACH_QUERY(PICK) }
        const bool is_mirrored = bit >= 8;
        const int query = is_mirrored ? first_slot + own_row(row_item, bit - 8) : queries[own_row(query_item, bit)];
        if ((is_mirrored && query >= p.end) || counts[query] > p.capacity) continue;
        append_hits(p, query, query_terms[query], scores, is_mirrored ? first_query : first_slot,
                    is_mirrored ? query_item : row_item, train_terms, train_copies, counts, places, values);
    }
}

// They declare no group size, since NVIDIA's compiler would then ignore the limit on registers.
#define FILTER_KERNEL(name, kind)                                                                             \
    kernel void name(ARGUMENTS) {                                                                             \
        local int queries[BLOCK];                                                                             \
        local uint4 query_slab[SLAB * BLOCK / 4];                                                             \
        local uint4 train_slab[SLAB * BLOCK / 4];                                                             \
        filter(kind, p, train_operand, train_terms, train_copies, query_operand, query_terms, counts, places,  \
               values, rosters, queries, query_slab, train_slab);                                             \
    }

FILTER_KERNEL(filter_products, PRODUCTS)
FILTER_KERNEL(filter_squares, SQUARES)
FILTER_KERNEL(filter_magnitudes, MAGNITUDES)
FILTER_KERNEL(filter_largest, LARGEST)
FILTER_KERNEL(filter_bits, BITS)
