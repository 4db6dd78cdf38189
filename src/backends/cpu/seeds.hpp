#pragma once

#include <vector>

#include "backends/cpu/prepared_rows.hpp"
#include "core/admission.hpp"

namespace knn::cpu {

/// First thresholds for sketched queries, of which those in `joined` are rows of the run too. Those are
/// sorted into groups that lie close together, and each gets the k-th smallest upper bound within its group.
/// So most of the rows that would have passed while its threshold was settling never do.
///
/// Returns one for each query, or none if that would not pay, or would need more than `room_bytes` meanwhile.
std::vector<float> seed_thresholds(const Setting& setting, const PreparedRows& queries, RowRange joined,
                                   const Admission& admission, int64_t room_bytes);

}  // namespace knn::cpu
