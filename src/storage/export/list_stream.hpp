#pragma once

#include <functional>

#include "storage/result/result_reader.hpp"

namespace knn {

/// Some consecutive lists of a result, without their padding.
struct ListBatch : StoredEntries {
    /// It counts lists from 0.
    RowRange queries;
    /// Where each list begins among these entries, and where the last ends.
    std::vector<int64_t> offsets{0};

    /// Of one of `queries`.
    [[nodiscard]] RowRange entries_of(int64_t query) const {
        return {offsets[query - queries.begin], offsets[query - queries.begin + 1]};
    }
};

struct BatchLimits {
    /// Each list is cut to its first so many entries.
    int64_t k = INT64_MAX;
    /// They take 4 MiB. A longer list is a batch of its own.
    int64_t entries = int64_t{1} << 18;
    int64_t lists = int64_t{1} << 18;
};

/// Throws InputError, naming `user`, unless the result holds whole lists of neighbours.
void require_lists(const ResultReader& result, std::string_view user);

/// Visits every list in order. Throws InputError for an entry that no search can have written, so every row
/// number lies in the header's train_range().
void for_each_batch(const ResultReader& result, const std::function<void(const ListBatch&)>& visit,
                    BatchLimits limits = {});

}  // namespace knn
