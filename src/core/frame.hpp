#pragma once

#include <algorithm>
#include <vector>

#include "core/metric.hpp"
#include "core/rows.hpp"

namespace knn {

/// The coordinates in which filters work: a point p becomes (p − centre) · scale.
/// Any centre of valid values and any power of two in [2^-600, 2^900] give the same result. Good ones make
/// the filter sharp, by bringing a typical row to about unit length.
struct Frame {
    std::vector<double> centre;
    double scale = 1;
};

/// choose_frame() holds so many rows at most, in float64. More would hardly move it, and a device waits.
inline int64_t most_frame_rows(int64_t columns) {
    return std::clamp<int64_t>(131072 / columns, 8, 96);
}

/// Uses medians, so that outliers do not move it. Ignores invalid rows; the sample may be empty.
/// Bits cannot be moved or scaled: under hamming the centre is zero and the scale is 1.
Frame choose_frame(Metric metric, RowsView sample);

/// Whether a pair's score can serve both its rows. Under the inner product that needs the origin as the
/// centre, so this moves the centre there if that blunts the filter little.
bool make_symmetric(Metric metric, Frame& frame);

inline constexpr int most_local_centres = 63;

/// A point of each tight cluster in the sample, one after another. A cluster is tight if its squared
/// distances are below `tightness` times that from the frame's centre. This too affects only the speed.
std::vector<double> choose_local_centres(Metric metric, RowsView sample, const Frame& frame,
                                         double tightness);

}  // namespace knn
