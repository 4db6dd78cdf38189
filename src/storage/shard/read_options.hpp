#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// Which columns are coordinates: a range, names, or all of them.
struct ColumnChoice {
    std::optional<RowRange> range;
    std::vector<std::string> names;

    [[nodiscard]] bool all() const { return !range && names.empty(); }
    /// As parse_columns() reads it; empty for all.
    [[nodiscard]] std::string text() const;
    bool operator==(const ColumnChoice&) const = default;
};

/// The options that affect how inputs are read. A result stores them.
struct ReadOptions {
    /// Unwritten parts of a dataset, and what looks like them, are meant. They are read as its fill value.
    bool allow_unwritten = false;
    ColumnChoice columns;
    /// Whether the first row of a text table holds headings. Empty to judge by the row itself.
    std::optional<bool> header;
    /// A point is a column of the table that its own tool shows.
    bool transposed = false;
    /// A missing number is delivered as NaN, and not refused. Where the file can mark one, the rows travel as
    /// float32 or float64.
    bool missing_is_nan = false;

    bool operator==(const ReadOptions&) const = default;
};

/// What the cells of a text table become. `classes` are numbers where that keeps them apart, and else text.
/// `ids` are integers where each would be written back as it stands, and else text.
enum class LabelUse { classes, numbers, text, ids };

/// The options that affect how labels or targets are read. Only text tables need them.
struct LabelOptions {
    LabelUse use = LabelUse::classes;
    /// As ReadOptions::header.
    std::optional<bool> header;
    /// Whose rows they go with, for messages.
    std::string_view table = "training table";
};

/// "A:B" with 0 <= A <= B. Throws InputError, naming `option`.
RowRange parse_range(std::string_view option, std::string_view text);

/// "A:B" or "NAME,NAME". Throws InputError.
ColumnChoice parse_columns(std::string_view text);

}  // namespace knn
