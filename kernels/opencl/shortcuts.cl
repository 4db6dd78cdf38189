// What guessed thresholds and self-joins need beside the kernels of any search. A work-item takes a query.

// p.min_count is the most candidates that a query may have.
GROUP_KERNEL keep_only_thresholds(ARGUMENTS) {
    const int query = get_global_id(0);
    if (query >= p.count) return;
    if (isinf(thresholds[query]) || counts[query] > p.min_count) {
        thresholds[query] = SET_ASIDE;
        query_terms[query] = terms_under(p, query_rounded[query], SET_ASIDE);
        atomic_inc(&tally->overflows);
    }
    counts[query] = 0;
    settled_counts[query] = 0;
}

GROUP_KERNEL find_missed(ARGUMENTS) {
    const int query = get_global_id(0);
    if (query >= p.count) return;
    global Neighbor* limit = (global Neighbor*)limits + query;
    const float level = level_of_key(p, key_maps, query, limit->key);
    if (level <= thresholds[query]) return;
    rosters[(long)p.next_roster + atomic_inc(&tally->overflows)] = query;
    global Neighbor* list = (global Neighbor*)lists + (long)query * p.k;
    // A limit that came from the list stays, but must let that entry in again.
    if (limit->row != no_neighbor().row && !precedes(*limit, list[p.k - 1])) ++limit->row;
    for (int i = 0; i < p.k; ++i) list[i] = no_neighbor();
    counts[query] = 0;
    settled_counts[query] = 0;
    thresholds[query] = level;
    query_terms[query] = terms_under(p, query_rounded[query], level);
}
