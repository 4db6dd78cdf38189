#pragma once

// A question and its answer, in words.

#include <string>

#include "storage/result/result_header.hpp"

namespace knn::cli {

/// "the 5 nearest within 0.1 by cosine distance, from other groups"
std::string describe_question(const ResultHeader& header);

/// "/neighbors and /distances, 1,000 x 5". Lists of any length must have been counted.
std::string describe_arrays(const ResultHeader& header);

/// "3 invalid training rows and 0 invalid queries"
std::string describe_skipped(const ResultHeader& header);

}  // namespace knn::cli
