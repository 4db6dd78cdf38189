#pragma once

#include <functional>
#include <optional>

#include "cluster/comm/group.hpp"
#include "storage/predict/group_labels.hpp"

namespace knn::cli {

/// The groups of a question, on every rank. Rank 0 alone reads their files, and watches them.
class SharedGroups {
public:
    /// Collective. Reads the header's GroupSources, if its question has groups. `poll` is as for GroupLabels.
    SharedGroups(const Group& group, const ResultHeader& header, const std::function<void()>& poll = {});

    [[nodiscard]] const Groups& codes() const { return codes_; }
    /// Empty except on rank 0.
    [[nodiscard]] std::vector<std::string> files() const;

    /// Collective. Throws AgreedError if a file has changed.
    void check_files() const;

private:
    const Group& group_;
    std::optional<GroupLabels> labels_;
    Groups codes_;
};

}  // namespace knn::cli
