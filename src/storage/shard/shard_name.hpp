#pragma once

#include <string>
#include <tuple>

namespace knn {

struct ShardName {
    std::string path;  ///< absolute
    /// Without a leading slash, but "/" for the root group. Empty until the default is chosen, and for a
    /// format without datasets.
    std::string dataset;

    /// "PATH:DATASET", for messages and results.
    [[nodiscard]] std::string text() const { return dataset.empty() ? path : path + ':' + dataset; }
    bool operator==(const ShardName&) const = default;
};

inline auto encoded_members(ShardName& name) {
    return std::tie(name.path, name.dataset);
}

}  // namespace knn
