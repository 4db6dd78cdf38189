// src/backend/tree/walk.hpp and measure.hpp, operation for operation. A work-item takes one query some way
// through a BinaryTree. src/backend/opencl/tree_engine.cpp mirrors Launch and defines the upper-case names.

#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef struct {
    long first_slot;
    long first_node;
    long first_row;
    long first_self_row;  // -1 if queries stay in their own lists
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
    int vertex;
    uint trail;
    int next;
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
    long self_row;
    Entry limit;
    Entry bar;
    Cursor at;
    uint pairs;
    uint steps;
} Walk;

// Inlining makes `lanes` and `is_box` constants, and keeps a Walk in registers.
#define INLINE static inline __attribute__((always_inline))

INLINE bool sorts_before(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.row < b.row); }

INLINE Entry no_entry(void) {
    const Entry entry = {INFINITY, LONG_MAX};
    return entry;
}

INLINE double nearest_image(double difference, double period) {
    const double direct = fabs(difference);
    return fmin(direct, fmin(fabs(direct - period), fabs(direct - 2 * period)));
}

INLINE double nearest_gap(double query, double low, double high, double period) {
    const double least = fmax(fmax(query - high, low - query), 0.0);
    const double most = fmax(query - low, high - query);
    const double once = fmax(least - period, period - most);
    const double twice = fmax(least - 2 * period, 2 * period - most);
    return fmin(least, fmax(fmin(once, twice), 0.0));
}

// `source` is column 0 of a row, or the low side of column 0 of a box.
INLINE double add_column(const Walk* w, double partial, global const double* source, bool is_box, int column) {
    const double query = w->query[column];
    const double low = source[(long)column * (is_box ? 4 : LEAF_ROWS)];
    const double high = is_box ? source[(long)column * 4 + 2] : low;
    if (w->p.is_periodic) {
        const double period = w->periods[column];
        const double gap = is_box ? nearest_gap(query, low, high, period) : nearest_image(query - low, period);
        return fma(gap, gap, partial);
    }
    if (w->p.metric == INNER_PRODUCT) return fma(query, query < 0 ? low : high, partial);
    const double difference = query - (!is_box || query < low ? low : query > high ? high : query);
    if (w->p.metric == MANHATTAN) return partial + fabs(difference);
    if (w->p.metric == CHEBYSHEV) return fmax(partial, fabs(difference));
    return fma(difference, difference, partial);
}

// `lanes` is 16, or 4 if there are no more columns than that.
INLINE double key_of(const Walk* w, int lanes, global const double* source, bool is_box) {
    double partial[16];
#pragma unroll
    for (int i = 0; i < lanes; ++i) partial[i] = 0;
    for (int first = 0; first < (lanes == 16 ? w->p.columns : 1); first += lanes) {
#pragma unroll
        for (int i = 0; i < lanes; ++i) {
            if (first + i < w->p.columns) partial[i] = add_column(w, partial[i], source, is_box, first + i);
        }
    }
#pragma unroll
    for (int width = lanes / 2; width > 0; width /= 2) {
#pragma unroll
        for (int i = 0; i < width; ++i) {
            const double other = partial[i + width];
            partial[i] = w->p.metric == CHEBYSHEV ? fmax(partial[i], other) : partial[i] + other;
        }
    }
    if (w->p.metric == INNER_PRODUCT) return 0.0 - partial[0];
    return w->p.metric == COSINE ? 0.5 * partial[0] : partial[0];
}

INLINE Entry bound(const Walk* w, int lanes, int vertex) {
    const uint first_index = w->first_indexes[vertex - 2];
    if (first_index == UINT_MAX) return no_entry();
    global const double* box = w->boxes + (long)(vertex / 2 - 1) * w->p.columns * 4 + vertex % 2;
    const Entry least = {key_of(w, lanes, box, true), w->p.first_row + first_index};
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

INLINE void descend(Walk* w, int lanes) {
    const Entry left = bound(w, lanes, 2 * w->at.vertex);
    const Entry right = bound(w, lanes, 2 * w->at.vertex + 1);
    const int wanted = (int)sorts_before(left, w->bar) + (int)sorts_before(right, w->bar);
    w->steps += 2;
    if (wanted == 0) {
        go_back(&w->at);
    } else {
        w->at.vertex = 2 * w->at.vertex + (int)sorts_before(right, left);
        w->at.trail = 2 * w->at.trail + (wanted - 1);
    }
}

INLINE void measure_again(Walk* w, int lanes) {
    ++w->steps;
    w->at.next = 0;
    if (!sorts_before(bound(w, lanes, w->at.vertex), w->bar)) go_back(&w->at);
}

INLINE void search_leaf(Walk* w, int lanes) {
    const int first = (w->at.vertex - 2 - w->p.first_leaf) * LEAF_ROWS;
    const int rows = min(w->p.rows - first, LEAF_ROWS);
    for (; w->at.next < rows && w->steps < w->p.steps; ++w->at.next, ++w->steps, ++w->pairs) {
        const double key = key_of(w, lanes, w->points + (long)first * w->p.columns + w->at.next, false);
        if (key > w->bar.key) continue;
        const Entry entry = {key, w->p.first_row + w->indexes[first + w->at.next]};
        if (sorts_before(entry, w->bar) && entry.row != w->self_row) replace_top(w, entry);
    }
    if (w->at.next == rows) go_back(&w->at);
}

INLINE bool may_go_on(const Walk* w) { return w->at.vertex != 0 && w->steps < w->p.steps; }

#define ARGUMENTS                                                                                         \
    Launch p, global const double *points, global const uint *indexes, global const double *boxes,        \
        global const uint *first_indexes, global const double *periods, global const double *queries,     \
        global const ulong *order, global const Entry *limits, global Entry *lists, global Cursor *cursors, \
        volatile global uint *effort
#define PASSED p, points, indexes, boxes, first_indexes, periods, queries, order, limits, lists, cursors, effort

INLINE void advance(int lanes, ARGUMENTS) {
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
              p.first_self_row < 0 ? -1 : p.first_self_row + query};
    w.at.vertex = 1;
    if (!p.is_start) w.at = cursors[position];
    if (w.at.vertex == 0) return;
    w.limit = no_entry();
    if (p.has_limits) w.limit = limits[query];
    w.bar = w.limit;
    update_bar(&w);

    while (may_go_on(&w)) {
        while (may_go_on(&w) && (w.at.next < 0 || w.at.vertex < p.first_leaf + 2)) {
            if (w.at.next < 0) {
                measure_again(&w, lanes);
            } else {
                descend(&w, lanes);
            }
        }
        if (may_go_on(&w)) search_leaf(&w, lanes);
    }
    cursors[position] = w.at;
    atomic_add(&effort[0], w.pairs);
    atomic_add(&effort[1], w.steps);
    if (w.at.vertex != 0) atomic_inc(&effort[2]);
}

kernel void advance_narrow(ARGUMENTS) { advance(4, PASSED); }
kernel void advance_wide(ARGUMENTS) { advance(16, PASSED); }
