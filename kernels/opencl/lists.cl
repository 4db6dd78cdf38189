// The float64 keys, and the sorted lists of the k best.

typedef struct {
    double key;
    long row;
} Neighbor;

bool precedes(Neighbor a, Neighbor b) {
    return a.key < b.key || (a.key == b.key && a.row < b.row);
}

Neighbor no_neighbor(void) {
    const Neighbor none = {INFINITY, LONG_MAX};
    return none;
}

float level_of_key(Parameters p, global const uchar* key_maps, int query, double key) {
    const double frame_scale = as_double(p.frame_scale);
    const double2 map = ((global const double2*)key_maps)[query];
    if (p.metric == INNER_PRODUCT) return float_above((key + map.y) * map.x * frame_scale);
    if (p.metric == COSINE) key *= 2;
    return float_above((is_squared(p.metric) ? sqrt(key) : key) * frame_scale);
}

// A group takes a query.
GROUP_KERNEL reset_lists(ARGUMENTS) {
    const int query = p.first + (int)get_group_id(0);
    for (int i = get_local_id(0); i < p.k; i += GROUP) ((global Neighbor*)lists)[(long)query * p.k + i] = no_neighbor();
    if (get_local_id(0) != 0) return;
    global Neighbor* limit = (global Neighbor*)limits + query;
    if (!p.has_limits) *limit = no_neighbor();
    counts[query] = 0;
    settled_counts[query] = 0;
    thresholds[query] = level_of_key(p, key_maps, query, limit->key);
    query_terms[query] = terms_under(p, query_rounded[query], thresholds[query]);
}

// One or more groups take a query, and a work-item a candidate.
GROUP_KERNEL rerank(ARGUMENTS) {
    const int query = query_of(p, rosters, (int)get_group_id(0) % p.count);
    const int count = counts[query];
    if (count < p.min_count) return;
    const int first = (int)get_group_id(0) / p.count * GROUP + (int)get_local_id(0);
    const Point point = point_of(p, query_rows, p.query_type, query_factors, query);
    for (int i = first; i < count; i += (int)get_num_groups(0) / p.count * GROUP) {
        const long candidate = (long)query * p.capacity + i;
        const Point train = point_of(p, train_rows, p.train_type, train_factors, places[candidate]);
        values[candidate] = as_uint2(key_of(p.metric, point, train));
    }
    if (first == 0) add_wide(tally->reranked_pairs, count);
}

// A work-item takes a pair.
GROUP_KERNEL exact_scan(ARGUMENTS) {
    const int query = query_of(p, rosters, (int)get_group_id(0) % p.count);
    const int row = (int)get_group_id(0) / p.count * GROUP + (int)get_local_id(0);
    const int slot = tile_slot(p, row / TILE_ROWS) + row % TILE_ROWS;
    if (train_terms[slot].w == 0) return;
    // Padding comes last in a tile, so its last row knows how many there are.
    if (slot % TILE_ROWS == TILE_ROWS - 1 || train_terms[slot + 1].w == 0) add_wide(tally->reranked_pairs, slot % TILE_ROWS + 1);

    if (!admits(p, query_groups, train_groups, query, slot) || is_spare(p, train_copies, slot)) return;
    const Neighbor entry = {key_of(p.metric, point_of(p, query_rows, p.query_type, query_factors, query),
                                   point_of(p, train_rows, p.train_type, train_factors, slot)),
                            p.row_offset + slot};
    if (!precedes(entry, ((global const Neighbor*)limits)[query])) return;
    const long candidate = (long)query * p.capacity + atomic_inc(&counts[query]);
    places[candidate] = slot;
    values[candidate] = as_uint2(entry.key);
}

// One step of a bitonic sort.
void exchange(local Neighbor* piece, int size, int run, int gap) {
    for (int pair = get_local_id(0); pair < size / 2; pair += GROUP) {
        const int low = 2 * pair - (pair & (gap - 1));
        const Neighbor a = piece[low];
        const Neighbor b = piece[low + gap];
        if (precedes(b, a) == ((low & run) == 0)) {
            piece[low] = b;
            piece[low + gap] = a;
        }
    }
}

// The place of `entry` among sorted entries: before those that it ties with in the list, after those in a piece.
#define DEFINE_RANK(name, space, comes_first)                       \
    int name(space const Neighbor* entries, int size, Neighbor entry) { \
        int low = 0;                                                \
        while (low < size) {                                        \
            const int middle = low + (size - low) / 2;              \
            const Neighbor other = entries[middle];                 \
            const bool first = comes_first;                         \
            low = first ? middle + 1 : low;                         \
            size = first ? size : middle;                           \
        }                                                           \
        return low;                                                 \
    }
DEFINE_RANK(rank_in_list, global, precedes(other, entry))
DEFINE_RANK(rank_in_piece, local, !precedes(entry, other))

// A group takes a query. It sorts the candidates a piece at a time, and merges each piece in place.
GROUP_KERNEL merge(ARGUMENTS) {
    local Neighbor piece[PIECE];
    local int ranks[PIECE];
    const int item = get_local_id(0);
    const int query = query_of(p, rosters, get_group_id(0));
    const bool chosen = counts[query] >= p.min_count;
    const int end = chosen ? min(counts[query], p.end) : 0;
    global Neighbor* list = (global Neighbor*)lists + (long)query * p.k;
    const Neighbor limit = ((global const Neighbor*)limits)[query];

    for (int first = p.begin; first < end; first += PIECE) {
        const int size = min(PIECE, end - first);
        const int padded_size = max(2, 1 << (32 - clz(size - 1)));
        for (int i = item; i < padded_size; i += GROUP) {
            const long candidate = (long)query * p.capacity + first + min(i, size - 1);
            const Neighbor entry = {as_double(values[candidate]), p.row_offset + places[candidate]};
            piece[i] = i < size && precedes(entry, limit) ? entry : no_neighbor();
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int run = 2, gap = 1; run <= padded_size;) {
            exchange(piece, padded_size, run, gap);
            gap = gap > 1 ? gap / 2 : (run *= 2) / 2;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        for (int i = item; i < size; i += GROUP) ranks[i] = i + rank_in_list(list, p.k, piece[i]);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        // Entries move only towards the end, so working from there overwrites nothing that is still needed.
        const int first_moved = ranks[0];
        for (int last = p.k; last > first_moved; last -= GROUP) {
            const int from = last - 1 - item;
            const Neighbor listed = from >= 0 ? list[from] : no_neighbor();
            barrier(CLK_GLOBAL_MEM_FENCE);
            const int to = from + rank_in_piece(piece, size, listed);
            if (from >= 0 && to < p.k) list[to] = listed;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int i = item; i < size; i += GROUP) {
            if (ranks[i] < p.k) list[ranks[i]] = piece[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);

    if (item == 0 && chosen && p.end == p.capacity) {
        const Neighbor lowered = precedes(list[p.k - 1], limit) ? list[p.k - 1] : limit;
        ((global Neighbor*)limits)[query] = lowered;
        counts[query] = 0;
        settled_counts[query] = 0;
        thresholds[query] = fmin(thresholds[query], level_of_key(p, key_maps, query, lowered.key));
        query_terms[query] = terms_under(p, query_rounded[query], thresholds[query]);
    }
}
