#include "scan/residence.hpp"

#include <algorithm>

#include "core/units.hpp"

namespace knn {

int64_t Residence::free_slot() const {
    int64_t slot = 0;
    for (const auto& [first_row, stay] : runs_)
        slot = std::max(slot, stay.first_slot + round_up(stay.held_rows(), multiple_));
    return slot;
}

Residence::Stay& Residence::admit(RowRange run) {
    if (run.empty()) return passing_ = {};
    std::erase_if(runs_, [](const auto& entry) { return entry.second.span_ends.empty(); });
    if (const auto found = runs_.find(run.begin); found != runs_.end()) {
        Stay& stay = found->second;
        if (stay.held_rows() == run.size()) return stay;
        const bool is_last = stay.first_slot + round_up(stay.held_rows(), multiple_) == free_slot();
        if (is_last && stay.held_rows() < run.size() && stay.first_slot + run.size() <= slots_) {
            // Redoing spans that are no larger than the rest keeps them few, and redoes a row only a few
            // times.
            std::vector<int64_t>& ends = stay.span_ends;
            const auto last_rows = [&] {
                return ends.back() - (ends.size() > 1 ? ends[ends.size() - 2] : 0);
            };
            while (!ends.empty() && (ends.back() % multiple_ != 0 || last_rows() <= run.size() - ends.back()))
                ends.pop_back();
            stay.grows = true;
            return stay;
        }
        runs_.erase(found);
    }
    if (free_slot() + run.size() > slots_) clear();
    const Stay fresh{.first_slot = free_slot(), .fits = run.size() <= slots_};
    return keeps_ && fresh.fits ? runs_[run.begin] = fresh : passing_ = fresh;
}

}  // namespace knn
