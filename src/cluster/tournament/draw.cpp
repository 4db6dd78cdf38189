#include "cluster/tournament/draw.hpp"

#include <algorithm>

#include "cluster/work.hpp"
#include "core/units.hpp"

namespace knn {

RowRange Draw::block(int64_t number) const {
    return even_part({0, rows_.size()}, order_ * order_, number);
}

// Block x · order + y is the point (x, y). The lines of each slope come together, and the upright ones last,
// so that rows are finished in their order.
int64_t Draw::member(int64_t match, int64_t place) const {
    const int64_t slope = match / order_;
    const int64_t offset = match % order_;
    return slope == order_ ? offset * order_ + place : place * order_ + (offset + slope * place) % order_;
}

int64_t Draw::most_match_rows() const {
    return order_ * divide_up(rows_.size(), order_ * order_);
}

std::vector<RowRange> Draw::blocks_of(int64_t match) const {
    std::vector<RowRange> blocks;
    for (int64_t place = 0; place < order_ && match < matches(); ++place)
        blocks.push_back(block(member(match, place)));
    return blocks;
}

int64_t Draw::finished_rows(int64_t played) const {
    return played <= order_ * order_ ? 0 : blocks_of(played - 1).back().end;
}

std::vector<WorkItem> Draw::work_after(int64_t played) const {
    if (played == 0) return {{{0, rows_.size()}, {rows_}}};
    const int64_t blocks = order_ * order_;
    std::vector<bool> have_met(blocks * blocks);
    for (int64_t match = 0; match < played; ++match) {
        for (int64_t pair = 0; pair < blocks; ++pair)
            have_met[member(match, pair / order_) * blocks + member(match, pair % order_)] = true;
    }
    std::vector<WorkItem> work;
    for (int64_t own = 0; own < blocks; ++own) {
        std::vector<RowRange> left;
        for (int64_t other = 0; other < blocks; ++other) {
            if (!have_met[own * blocks + other])
                left.push_back({rows_.begin + block(other).begin, rows_.begin + block(other).end});
        }
        if (!left.empty()) work.push_back({block(own), joined(std::move(left)), true});
    }
    return work;
}

std::optional<int64_t> Draw::played_before(std::span<const WorkItem> work) const {
    Pairs left = Pairs{rows_.size()} * rows_.size();
    const Pairs wanted = pairs_left(work);
    int64_t played = 0;
    for (; played < matches() && left > wanted; ++played) {
        Pairs rows = 0;
        for (const RowRange some : blocks_of(played)) {
            rows += some.size();
            if (!is_first_of_its_blocks(played)) left += Pairs{some.size()} * some.size();
        }
        left -= rows * rows;
    }
    if (left != wanted || !std::ranges::equal(work_after(played), work)) return std::nullopt;
    return played;
}

}  // namespace knn
