#pragma once

// One shard of a LabelSource, as a format provides it.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "storage/shard/array_reader.hpp"
#include "storage/shard/shard.hpp"

namespace knn {

/// Only the member for the shard's kind is filled.
struct LabelValues {
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<std::string> texts;
};

struct LabelShard {
    ShardName name;
    int64_t rows = 0;
    int64_t columns = 0;
    bool one_dimensional = false;
    bool lacks_group = false;
    /// Of a text table: whether its first row was taken as headings.
    std::optional<bool> headed;
    ValueKind kind = ValueKind::integer;
    std::vector<std::string> files;
    /// Of rows that the shard has, and at least one. Its file may stay open until its last row has been read.
    std::function<LabelValues(RowRange)> read;
};

InputError missing_label(const ShardName& name, int64_t row);

/// Of a shard that holds numbers, or one run of text.
LabelShard stored_labels(Shard shard, OpenReader open_reader = nullptr);

}  // namespace knn
