#pragma once

// Tells a file's title, headings and index column from its data.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/columns.hpp"
#include "io/csv/records.hpp"

namespace knn::csv {

struct HeaderRule {
    std::optional<bool> given;  ///< by --header
    /// For a first row that may as well be headings as data. Without it, that is an error.
    std::optional<bool> in_doubt;
};

struct Layout {
    char separator = no_separator;
    size_t width = 0;  ///< cells in a row; empty ones may follow
    bool headed = false;
    bool guessed_header = false;  ///< HeaderRule::in_doubt was used

    /// The columns, without pandas' index and those that are empty throughout. With no headings in the file,
    /// their names are 0, 1, 2 and so on.
    std::vector<Heading> headings;
    std::vector<size_t> cells;        ///< where in a row each of them is
    std::vector<size_t> empty_cells;  ///< those that must stay empty

    size_t data_begin = 0;  ///< in the text
    int64_t data_line = 1;
    std::vector<std::string> warnings;
};

/// Looks at the first records only. Throws InputError where they are ambiguous.
Layout find_layout(std::string_view text, const HeaderRule& rule, const std::string& path);

}  // namespace knn::csv
