#pragma once

// What users call their rows. Bad input throws InputError.

#include <functional>
#include <memory>

#include "storage/export/byte_store.hpp"
#include "storage/export/table_output.hpp"
#include "storage/export/watched_labels.hpp"

namespace knn {

/// The ids of some rows of one side. They need not fit in memory.
class Ids {
public:
    /// Each row's own number.
    Ids() = default;
    /// Copies those of `rows`, through a temporary file in `folder` if they are many. `poll` may throw to
    /// give up.
    Ids(const WatchedLabels& labels, RowRange rows, const std::string& folder,
        const std::function<void()>& poll);

    /// Never real.
    [[nodiscard]] ValueKind kind() const { return kind_; }
    [[nodiscard]] Cells of(std::span<const int64_t> rows) const;
    /// The same, with integers written out.
    [[nodiscard]] std::vector<std::string> texts_of(std::span<const int64_t> rows) const;

private:
    ValueKind kind_ = ValueKind::integer;
    int64_t first_row_ = 0;
    /// Each integer, or where each text lies among the letters. Null for row numbers.
    std::shared_ptr<ByteStore> entries_;
    std::shared_ptr<ByteStore> letters_;
};

/// SOURCE arguments. A side without any is called by its row numbers.
struct IdSources {
    std::vector<std::string> train;
    /// In a self-join, the queries have the training rows' unless this has some.
    std::vector<std::string> query;
    /// As LabelOptions::header.
    std::optional<bool> header;

    [[nodiscard]] bool empty() const { return train.empty() && query.empty(); }
};

struct ResultIds {
    Ids train;
    Ids queries;
};

/// Reads the ids of the rows that a search uses, and adds their files to the destination's inputs.
ResultIds read_ids(const IdSources& sources, const ResultHeader& header, Destination& destination,
                   const std::function<void()>& poll = {});

}  // namespace knn
