// One query's way through a WideTree, nearest box first.

/// Up to here a sorted list is quicker to keep than a heap.
constexpr size_t most_inserted = 128;

template <Form form, int width>
class Walker {
public:
    explicit Walker(const WalkJob& job)
        : job_(job),
          tree_(job.tree),
          gauge_(job.measure, job.tree, job.point),
          is_heap_(job.list.size() > most_inserted) {}

    int64_t run() {
        lower_bar(job_.list.back());
        if (is_heap_) std::reverse(job_.list.begin(), job_.list.end());
        visit(0);
        if (is_heap_) heap().sort();
        return pairs_;
    }

private:
    [[nodiscard]] tree::Heap heap() const { return {job_.list.data(), std::ssize(job_.list)}; }

    void visit(int group) {
        const DoubleVector never = hn::Set(doubles, INFINITY);
        const uint32_t* first_indexes = tree_.first_indexes + int64_t{group} * WideTree::fan;
        int siblings = WideTree::fan;
        while (first_indexes[siblings - 1] == tree::no_index) --siblings;
        DoubleVector bounds[group_vectors];
        for (int i = 0; i < group_vectors; ++i) {
            const auto exists = hn::Lt(hn::Iota(doubles, i * double_lanes), hn::Set(doubles, siblings));
            bounds[i] =
                hn::IfThenElse(exists, gauge_.keys_of(Boxes{tree_.lows(group, 0) + i * double_lanes}), never);
        }
        for (;;) {
            DoubleVector least = bounds[0];
            for (int i = 1; i < group_vectors; ++i) least = hn::Min(least, bounds[i]);
            least = hn::MinOfLanes(doubles, least);
            if (hn::GetLane(least) > bar_.key) return;
            uint32_t ties = 0;
            for (int i = 0; i < group_vectors; ++i)
                ties |= bits_of(hn::Eq(bounds[i], least)) << (i * double_lanes);
            const int sibling = std::countr_zero(ties);
            for (int i = 0; i < group_vectors; ++i) {
                const auto is_taken = hn::Eq(hn::Iota(doubles, i * double_lanes), hn::Set(doubles, sibling));
                bounds[i] = hn::IfThenElse(is_taken, never, bounds[i]);
            }
            if (!(Neighbor{hn::GetLane(least), tree_.first_row + first_indexes[sibling]} < bar_)) continue;
            const int node = group * WideTree::fan + sibling;
            node < tree_.first_leaf ? visit(node + 1) : search_leaf(node - tree_.first_leaf);
        }
    }

    void search_leaf(int leaf) {
        const int rows = tree_.rows_in(leaf);
        uint32_t hits = gauge_.hits(leaf, bar_.key);
        pairs_ += rows;
        const uint32_t* indexes = tree_.indexes + int64_t{leaf} * WideTree::leaf_rows;
        for (hits &= UINT32_MAX >> (32 - rows); hits != 0; hits &= hits - 1) {
            const int i = std::countr_zero(hits);
            const double key = tree::whole_key(job_.measure, gauge_.key(leaf, i), job_.point,
                                               tree_.values(leaf, 0) + i, WideTree::leaf_rows);
            const Neighbor entry{key, tree_.first_row + indexes[i]};
            if (entry < bar_ && job_.admission.admits(job_.query, entry.row)) insert(entry);
        }
    }

    HWY_INLINE void insert(Neighbor entry) {
        if (is_heap_) {
            heap().replace_top(entry);
            return lower_bar(job_.list.front());
        }
        Neighbor* hole = &job_.list.back();
        for (; hole != job_.list.data() && entry < hole[-1]; --hole) *hole = hole[-1];
        *hole = entry;
        lower_bar(job_.list.back());
    }

    /// Every key is finite, so infinity is free to mark the nodes that are done.
    HWY_INLINE void lower_bar(Neighbor worst) {
        bar_ = std::min(worst, job_.limit);
        bar_.key = std::min(bar_.key, DBL_MAX);
    }

    const WalkJob& job_;
    const WideTree& tree_;
    Gauge<form, width> gauge_;
    bool is_heap_;
    /// What a new neighbour must sort before.
    Neighbor bar_{};
    int64_t pairs_ = 0;
};

struct WalkAs {
    const WalkJob& job;

    template <Form form, int width>
    int64_t operator()() const {
        return Walker<form, width>(job).run();
    }
};

int64_t walk(const WalkJob& job) {
    return with_gauge(job.measure, WalkAs{job});
}

struct GatherAs {
    const GatherJob& job;

    /// The walker is compiled for no instruction set, so it must be inlined here for the gauge to be.
    template <Form form, int width>
    HWY_FLATTEN int64_t operator()() const {
        Gauge<form, width> gauge(job.gathering.measure, job.tree, job.point);
        return tree::RangeWalker(job.gathering, job.tree, gauge, job.point, job.query)
            .advance(job.trail, job.steps);
    }
};

int64_t gather(const GatherJob& job) {
    return with_gauge(job.gathering.measure, GatherAs{job});
}
