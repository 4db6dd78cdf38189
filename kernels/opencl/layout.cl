// What every kernel receives. src/backends/opencl/layout.hpp mirrors it, and defines the upper-case names that are
// not defined here. The filter's files are joined into one program, in the order of their CMakeLists.txt.

#pragma OPENCL FP_CONTRACT OFF

typedef struct {
    long row_offset;
    long first_own_row;
    ulong frame_scale;  // the bits of a float64
    int metric;
    int score;
    float error;
    int columns;
    int operand_columns;  // 0 without a filter
    int train_type;
    int query_type;
    int k;
    int capacity;
    int has_limits;

    int roster;  // where this launch's roster begins in `rosters`, or -1 for all queries
    int next_roster;
    int first;
    int count;

    int span_first;
    int span_tiles;
    int stride;
    int first_tile;

    int min_count;
    int begin;
    int end;
    int grouping;

    int useful_copies;   // a row with more earlier copies than this is spare; INT_MAX if none is
    int first_mirrored;  // in a self-join, the rows from this slot up to `end` are offered the queries in turn
    int sets_aside;      // a query that overflows is set aside, and joins no roster
    int shares_scale;    // inner-product queries take the frame's scale, and not each its own
} Parameters;

// Counters of 64 bits are two words, since 64-bit atomic functions are optional.
typedef struct {
    uint hits[2];
    int most_hits;
    int overflows;
    int most_kept;
    int first_invalid_query;
    int first_invalid_slot;
    uint reranked_pairs[2];
} Tally;

// `terms` and `rounded` are CutTerms and RoundedRow. A slot is padding if the w of its terms is zero.
// A candidate's value is an accumulator in x, then its bounds, then the bits of its key.
// The untyped buffers hold float64, which not every device has.
#define ARGUMENTS                                                                                            \
    const Parameters p, global Tally *tally, global uint *train_operand, global float4 *train_rounded,      \
        global float4 *train_terms, global uint *query_operand, global float4 *query_rounded,               \
        global float *thresholds, global float4 *query_terms, global int *counts, global int *settled_counts, \
        global int *places, global uint2 *values, global int *rosters, global int *train_groups,            \
        global int *query_groups, global uchar *centre, global uchar *train_rows,                           \
        global int *train_copies, global uchar *train_factors, global uchar *query_rows,                    \
        global uchar *query_factors, global uchar *key_maps, global uchar *limits, global uchar *lists

#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

// As in src/core/admission.hpp.
bool admits(Parameters p, global const int* query_groups, global const int* train_groups, int query, int slot) {
    if (p.first_own_row >= 0 && p.row_offset + slot == p.first_own_row + query) return false;
    return p.grouping == ANY_GROUP || (query_groups[query] == train_groups[slot]) == (p.grouping == SAME_GROUP);
}

// Ties go by row number, so such a row can be in no list.
bool is_spare(Parameters p, global const int* train_copies, int slot) {
    return p.useful_copies < INT_MAX && train_copies[slot] > p.useful_copies;
}

int query_of(Parameters p, global const int* rosters, int member) {
    return p.roster < 0 ? p.first + member : rosters[(long)p.roster + p.first + member];
}

// The first slot of this launch's tile number i.
int tile_slot(Parameters p, int i) {
    return (p.span_first + (int)((long)(p.first_tile + i) * p.stride % p.span_tiles)) * TILE_ROWS;
}

// An operand is stored by tiles, and a tile by columns, so that neighbouring work-items read neighbouring words.
long operand_index(Parameters p, int row, int column) {
    return ((long)(row / TILE_ROWS) * p.operand_columns + column) * TILE_ROWS + row % TILE_ROWS;
}

void add_wide(volatile global uint* counter, uint amount) {
    if (atomic_add(counter, amount) + amount < amount) atomic_inc(counter + 1);
}
