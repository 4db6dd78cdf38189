#pragma once

// What a process finds when it looks for one back end's devices.

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace knn {

struct DeviceInfo {
    /// Among the back end's devices that this process sees.
    int index = 0;
    std::string name;
    /// Tells whether two processes see the same device, which the index does not, whatever their back ends.
    std::string uuid;
    int64_t total_bytes = 0;
    /// Why it cannot be used, with the remedy. Empty if it can.
    std::string obstacle;
    bool is_gpu = true;
    /// A rank's device budget must not exceed this.
    int64_t max_buffer_bytes = std::numeric_limits<int64_t>::max();
    /// It has no memory of its own: what it allocates is taken from the host's.
    bool shares_host_memory = false;
};

struct Survey {
    std::vector<DeviceInfo> devices;
    /// Why there are no devices, with the remedy.
    std::string obstacle;
    /// The evidence for that, a line each.
    std::vector<std::string> diagnosis;
};

}  // namespace knn
