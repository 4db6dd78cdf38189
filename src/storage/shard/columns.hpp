#pragma once

// Applies --columns to a table whose columns have names.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/shard/read_options.hpp"

namespace knn {

struct Heading {
    std::string name;
    int64_t width = 1;  ///< more for a field that is an array
    bool numeric = true;
};

/// Some of the values under one heading.
struct Pick {
    size_t heading = 0;
    RowRange values;
};

/// In lower case, and without spaces and underscores.
std::string loose_name(std::string_view name);

/// The heading that is spelled exactly so, or else has the same loose_name(). Throws InputError, which names
/// `table`, unless there is just one.
size_t find_heading(std::span<const Heading> headings, const std::string& name, const std::string& table);

/// A range counts values, those that are not numeric too. Throws InputError if one of those is chosen.
std::vector<Pick> choose_columns(std::span<const Heading> headings, const ColumnChoice& choice,
                                 const std::string& table);

/// For each heading, the one that holds its mask, if any. astropy calls that NAME.mask, and shows no such
/// column.
std::vector<std::optional<size_t>> find_masks(std::span<const Heading> headings);

/// Throws InputError unless a table of `columns` has the whole range.
void check_column_range(RowRange range, int64_t columns, const std::string& table);

/// For a table whose fields are rarely all coordinates. Throws InputError if nothing is chosen.
void require_choice(std::span<const Heading> headings, const ColumnChoice& choice, const std::string& table,
                    bool for_labels = false);

/// "x, y, z", shortened if long.
std::string list_names(std::span<const std::string> names);
std::vector<std::string> names_of(std::span<const Heading> headings);

}  // namespace knn
