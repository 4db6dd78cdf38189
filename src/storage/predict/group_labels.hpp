#pragma once

#include <functional>
#include <optional>

#include "storage/export/watched_labels.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

/// The groups of the rows and queries that a search uses.
struct Groups {
    GroupCodes train;
    /// Absent where the queries are those same rows.
    std::optional<GroupCodes> query;

    [[nodiscard]] const GroupCodes& queries() const { return query ? *query : train; }
    /// For GroupSources. Renaming the labels does not change it.
    [[nodiscard]] std::string digest() const;
};

/// The labels of `--train-groups` and `--query-groups`, in one process. Bad input throws InputError.
class GroupLabels {
public:
    /// Opens the header's GroupSources. Its ranges lie within its tables.
    explicit GroupLabels(ResultHeader header);

    /// Only the distinct labels of the training rows must fit in memory, besides the codes. `poll`, if any,
    /// is called between pieces.
    [[nodiscard]] Groups read(const std::function<void()>& poll = {}) const;

    /// Throws if a file has been modified since it was opened, or no longer gives these groups.
    void check_files(const Groups& groups) const;

    /// Every one that is read, which no output may replace.
    [[nodiscard]] std::vector<std::string> files() const;

private:
    void open(LabelUse use);
    [[nodiscard]] const WatchedLabels& of_queries() const { return query_ ? *query_ : *train_; }
    template <typename Label>
    [[nodiscard]] Groups read_as(const std::function<void()>& poll) const;

    ResultHeader header_;
    std::optional<WatchedLabels> train_;
    std::optional<WatchedLabels> query_;
};

/// The same SOURCE arguments, for any working folder.
std::vector<std::string> absolute_sources(std::span<const std::string> sources);

}  // namespace knn
