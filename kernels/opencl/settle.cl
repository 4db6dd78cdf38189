// Between two stages of a filter: tighten each threshold from the candidates' bounds, and prune by it.
// A group takes a query, and candidate i belongs to item i % GROUP.

// An integer that orders as the float of these bits does. Its own inverse.
int ordered(int bits) {
    return bits < 0 ? bits ^ INT_MAX : bits;
}

GROUP_KERNEL settle(ARGUMENTS) {
    local int lowest, highest, within, kept;
    const int item = get_local_id(0);
    const int query = query_of(p, rosters, get_group_id(0));
    const int settled = settled_counts[query];
    const int found = counts[query];
    const bool overflow = found > p.capacity;
    const bool is_aside = p.sets_aside && (overflow || thresholds[query] == SET_ASIDE);
    // With nothing to do, the loops are empty: some compilers mistreat a barrier after a return.
    const int count = overflow || is_aside || found == settled ? 0 : found;
    global int* own_places = places + (long)query * p.capacity;
    global uint2* own_values = values + (long)query * p.capacity;
    const float4 rounded = query_rounded[query];
    const int old_threshold = ordered(as_int(thresholds[query]));

    if (item == 0) {
        lowest = INT_MAX;
        highest = INT_MIN;
        kept = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    int low = INT_MAX;
    int high = INT_MIN;
    for (int i = item; i < count; i += GROUP) {
        if (i >= settled) {
            float2 bounds = score_bounds(p, rounded, train_rounded[own_places[i]], as_float(own_values[i].x));
            bounds.y = fmin(bounds.y, INFINITY);  // NaN proves nothing
            if (!admits(p, query_groups, train_groups, query, own_places[i])) {
                own_places[i] = -1;
                bounds.y = INFINITY;
            }
            own_values[i] = as_uint2(bounds);
        }
        low = min(low, ordered(as_int(own_values[i].y)));
        high = max(high, ordered(as_int(own_values[i].y)));
    }
    atomic_min(&lowest, low);
    atomic_max(&highest, high);
    barrier(CLK_LOCAL_MEM_FENCE);

    // Bisects for a value that k upper bounds do not exceed. Throughout, `high` is a valid threshold.
    high = count < p.k ? old_threshold : min(old_threshold, highest);
    low = count < p.k ? high : lowest;
    while (low < high) {
        const int middle = hadd(low, high);
        if (item == 0) within = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        int own = 0;
        for (int i = item; i < count; i += GROUP) own += ordered(as_int(own_values[i].y)) <= middle ? 1 : 0;
        atomic_add(&within, own);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int total = within;
        high = total < p.k ? high : middle;
        low = total < p.k ? middle + 1 : (total <= p.k + p.k / 64 ? high : low);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    const float threshold = is_aside ? SET_ASIDE : as_float(ordered(high));

    for (int first = 0; first < count; first += GROUP) {
        const int i = min(first + item, count - 1);
        const int slot = first + item < count ? own_places[i] : -1;
        const uint2 value = own_values[i];
        barrier(CLK_GLOBAL_MEM_FENCE);  // survivors move only to places that have been read
        if (slot >= 0 && !(as_float(value.x) > threshold)) {
            const int to = atomic_inc(&kept);
            own_places[to] = slot;
            own_values[to] = value;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item == 0 && found != settled) {
        const int left = overflow && !is_aside ? settled : kept;
        const int hits = overflow ? p.capacity : found - settled;
        const int place = overflow ? atomic_inc(&tally->overflows) : 0;
        if (overflow && !is_aside) rosters[(long)p.next_roster + place] = query;
        counts[query] = left;
        settled_counts[query] = left;
        thresholds[query] = threshold;
        query_terms[query] = terms_under(p, rounded, threshold);
        add_wide(tally->hits, hits);
        if (hits > tally->most_hits) atomic_max(&tally->most_hits, hits);
        if (left > tally->most_kept) atomic_max(&tally->most_kept, left);
    }
}
