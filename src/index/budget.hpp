#pragma once

#include <cstdint>

namespace knn {

/// What one rank may use.
struct Budget {
    int threads = 1;
    /// For every buffer of the search, the back end's and the sources' included.
    int64_t memory_bytes = 0;
    /// For the back end's allocations, which leaves out the driver's context. Unused without a device.
    int64_t device_bytes = 0;
};

}  // namespace knn
