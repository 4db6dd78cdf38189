#pragma once

// Finds a file's separator, from its first records.

#include <string_view>
#include <vector>

#include "io/csv/records.hpp"

namespace knn::csv {

struct Sample {
    char separator = no_separator;
    size_t cells = 1;             ///< of a typical record
    std::vector<Record> records;  ///< the first that are not blank
};

/// Takes the separator of a first line such as "sep=;", or else the one that yields the most numbers.
Sample take_sample(std::string_view text);

}  // namespace knn::csv
