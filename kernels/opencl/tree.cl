// A work-item takes one query some way through a BinaryTree, nearer child first. It needs no stack, and can
// pause after any step. Keys and bounds are those of kernels/tree/measure.hpp, operation for operation.
// src/backends/opencl/tree_engine.cpp mirrors Launch and defines the upper-case names.

#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef struct {
    long first_slot;
    long first_node;
    long first_row;
    long first_own_row;
    int rows;
    int first_leaf;
    int metric;
    int columns;
    int is_periodic;
    int k;
    int has_limits;
    int first_position;
    int count;
    int is_start;
    uint steps;
    int padding;
} Launch;

typedef struct {
    double key;
    long row;
} Entry;

typedef struct {
    int vertex;  // the node plus 2, so that v has the children 2v and 2v + 1; 1 is above the top, and 0 the end
    uint trail;  // bit i: the sibling of the vertex's i-th ancestor is still to come
    int next;    // in a leaf, the next row; -1 where the bar may have fallen since the vertex was measured
} Cursor;

typedef struct {
    Launch p;
    global const double* points;
    global const uint* indexes;
    global const double* boxes;
    global const uint* first_indexes;
    global const double* periods;
    global const double* query;
    global Entry* heap;
    long number;  // of the query, in its batch
    Entry limit;
    Entry bar;  // what a new neighbour must sort before
    Cursor at;
    uint pairs;
    uint steps;
} Walk;

// Inlining makes `is_box` a constant, and keeps a Walk in registers.
#define INLINE static inline __attribute__((always_inline))

INLINE bool sorts_before(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.row < b.row); }

INLINE Entry no_entry(void) {
    const Entry entry = {INFINITY, LONG_MAX};
    return entry;
}

INLINE double4 nearest_image(double4 difference, double4 period) {
    const double4 direct = fabs(difference);
    return fmin(direct, fmin(fabs(direct - period), fabs(direct - 2 * period)));
}

INLINE double4 nearest_gap(double4 query, double4 low, double4 high, double4 period) {
    const double4 least = fmax(fmax(query - high, low - query), 0.0);
    const double4 most = fmax(query - low, high - query);
    const double4 once = fmax(least - period, period - most);
    const double4 twice = fmax(least - 2 * period, 2 * period - most);
    return fmin(least, fmax(fmin(once, twice), 0.0));
}

// Four columns from `first` on, padded with zeros. With no branch between them, the loads overlap.
INLINE double4 load_columns(const Walk* w, global const double* source, int stride, int first) {
    global const double* at = source + (long)first * stride;
    const int last = min(w->p.columns - first, 4) - 1;
    const double4 values = (double4)(at[0], at[min(1, last) * stride], at[min(2, last) * stride], at[last * stride]);
    return select(values, (double4)(0), (long4)(0, 1, 2, 3) > (long4)(last));
}

// `source` is column 0 of a row, or the low side of column 0 of a box.
INLINE double4 add_columns(const Walk* w, double4 partial, global const double* source, bool is_box, int first) {
    if (first >= w->p.columns) return partial;
    const double4 query = load_columns(w, w->query, 1, first);
    const double4 low = load_columns(w, source, is_box ? 4 : LEAF_ROWS, first);
    const double4 high = is_box ? load_columns(w, source + 2, 4, first) : low;
    if (w->p.is_periodic) {
        const double4 period = load_columns(w, w->periods, 1, first);
        const double4 gap = is_box ? nearest_gap(query, low, high, period) : nearest_image(query - low, period);
        return fma(gap, gap, partial);
    }
    if (w->p.metric == INNER_PRODUCT) return fma(query, select(high, low, query < 0), partial);
    const double4 inside = is_box ? select(select(query, high, query > high), low, query < low) : low;
    const double4 difference = query - inside;
    if (w->p.metric == MANHATTAN) return partial + fabs(difference);
    if (w->p.metric == CHEBYSHEV) return fmax(partial, fabs(difference));
    return fma(difference, difference, partial);
}

INLINE double key_of(const Walk* w, global const double* source, bool is_box) {
    double4 partial[4] = {(double4)(0), (double4)(0), (double4)(0), (double4)(0)};
    for (int first = 0; first < w->p.columns; first += 16) {
#pragma unroll
        for (int i = 0; i < 4; ++i) partial[i] = add_columns(w, partial[i], source, is_box, first + 4 * i);
    }
    if (w->p.metric == CHEBYSHEV) {
        const double4 four = fmax(fmax(partial[0], partial[2]), fmax(partial[1], partial[3]));
        return fmax(fmax(four.x, four.z), fmax(four.y, four.w));
    }
    const double4 four = (partial[0] + partial[2]) + (partial[1] + partial[3]);
    const double total = (four.x + four.z) + (four.y + four.w);
    if (w->p.metric == INNER_PRODUCT) return 0.0 - total;
    return w->p.metric == COSINE ? 0.5 * total : total;
}

INLINE Entry bound(const Walk* w, int vertex) {
    const uint first_index = w->first_indexes[vertex - 2];
    if (first_index == UINT_MAX) return no_entry();
    global const double* box = w->boxes + (long)(vertex / 2 - 1) * w->p.columns * 4 + vertex % 2;
    const Entry least = {key_of(w, box, true), w->p.first_row + first_index};
    return least;
}

INLINE void update_bar(Walk* w) {
    const Entry top = w->heap[0];
    if (sorts_before(top, w->limit)) w->bar = top;
}

INLINE void replace_top(Walk* w, Entry entry) {
    int hole = 0;
    for (int child = 1; child < w->p.k; child = 2 * hole + 1, ++w->steps) {
        Entry worse = w->heap[child];
        if (child + 1 < w->p.k && sorts_before(worse, w->heap[child + 1])) worse = w->heap[++child];
        if (!sorts_before(entry, worse)) break;
        w->heap[hole] = worse;
        hole = child;
    }
    w->heap[hole] = entry;
    update_bar(w);
}

INLINE void go_back(Cursor* at) {
    if (at->trail == 0) {
        at->vertex = 0;
        return;
    }
    for (; at->trail % 2 == 0; at->trail /= 2) at->vertex /= 2;
    at->vertex ^= 1;
    at->trail ^= 1;
    at->next = -1;
}

INLINE void descend(Walk* w) {
    const Entry left = bound(w, 2 * w->at.vertex);
    const Entry right = bound(w, 2 * w->at.vertex + 1);
    const int wanted = (int)sorts_before(left, w->bar) + (int)sorts_before(right, w->bar);
    w->steps += 2;
    if (wanted == 0) {
        go_back(&w->at);
    } else {
        w->at.vertex = 2 * w->at.vertex + (int)sorts_before(right, left);
        w->at.trail = 2 * w->at.trail + (wanted - 1);
    }
}

INLINE void measure_again(Walk* w) {
    ++w->steps;
    w->at.next = 0;
    if (!sorts_before(bound(w, w->at.vertex), w->bar)) go_back(&w->at);
}

INLINE void search_leaf(Walk* w) {
    const int first = (w->at.vertex - 2 - w->p.first_leaf) * LEAF_ROWS;
    const int rows = min(w->p.rows - first, LEAF_ROWS);
    for (; w->at.next < rows && w->steps < w->p.steps; ++w->at.next, ++w->steps, ++w->pairs) {
        const double key = key_of(w, w->points + (long)first * w->p.columns + w->at.next, false);
        if (key > w->bar.key) continue;
        const Entry entry = {key, w->p.first_row + w->indexes[first + w->at.next]};
        const bool is_own = w->p.first_own_row >= 0 && entry.row == w->p.first_own_row + w->number;
        if (sorts_before(entry, w->bar) && !is_own) replace_top(w, entry);
    }
    if (w->at.next == rows) go_back(&w->at);
}

INLINE bool may_go_on(const Walk* w) { return w->at.vertex != 0 && w->steps < w->p.steps; }

kernel void advance(Launch p, global const double* points, global const uint* indexes, global const double* boxes,
                    global const uint* first_indexes, global const double* periods, global const double* queries,
                    global const ulong* order, global const Entry* limits, global Entry* lists,
                    global Cursor* cursors, volatile global uint* effort) {
    if (get_global_id(0) >= p.count) return;
    const int position = p.first_position + get_global_id(0);
    const long query = (uint)order[position];
    Walk w = {p,
              points + p.first_slot * p.columns,
              indexes + p.first_slot,
              boxes + p.first_node * 2 * p.columns,
              first_indexes + p.first_node,
              periods,
              queries + query * p.columns,
              lists + query * p.k,
              query};
    w.at.vertex = 1;
    if (!p.is_start) w.at = cursors[position];
    if (w.at.vertex == 0) return;
    w.limit = no_entry();
    if (p.has_limits) w.limit = limits[query];
    w.bar = w.limit;
    update_bar(&w);

    // Two loops, so that work-items which run in lockstep reach their leaves together.
    while (may_go_on(&w)) {
        while (may_go_on(&w) && (w.at.next < 0 || w.at.vertex < p.first_leaf + 2)) {
            if (w.at.next < 0) {
                measure_again(&w);
            } else {
                descend(&w);
            }
        }
        if (may_go_on(&w)) search_leaf(&w);
    }
    cursors[position] = w.at;
    atomic_add(&effort[0], w.pairs);
    atomic_add(&effort[1], w.steps);
    if (w.at.vertex != 0) atomic_inc(&effort[2]);
}
