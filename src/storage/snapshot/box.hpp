#pragma once

#include <string>
#include <vector>

namespace knn {

/// Header/BoxSize, as Gadget, Arepo, Gizmo and SWIFT write it: one length for every axis, or one for each.
/// Empty if the file is no snapshot, or gives no length that a box can have.
std::vector<double> snapshot_box(const std::string& path);

}  // namespace knn
