#pragma once

#include <functional>

#include "storage/export/relay.hpp"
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
    /// What an entry and a list take of a batch. Empty batches follow a list that takes more than one.
    double entry_share = 0x1p-16;
    double list_share = 0x1p-18;
};

/// Throws InputError, naming `user`, unless the result holds whole lists of neighbours.
void require_lists(const ResultReader& result, std::string_view user);

/// A piece for each batch of lists, in their order. A batch may be empty. Making one throws InputError for an
/// entry that no search can have written, so every row number lies in the header's train_range().
Pieces pieces_of_lists(const ResultReader& result, std::function<std::string(const ListBatch&)> make,
                       BatchLimits limits = {});

}  // namespace knn
