#pragma once

// Numbers as people type and read them.

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/metric.hpp"

namespace knn::cli {

struct IntegerRange {
    int64_t least = 1;
    int64_t most = std::numeric_limits<int64_t>::max();
};

/// Decimal, with or without underscores: 010 is ten. Throws InputError, naming `option`.
int64_t parse_integer(std::string_view option, std::string_view text, IntegerRange range);

/// "600", "0.5": not negative. Throws InputError, naming `option`.
double parse_seconds(std::string_view option, std::string_view text);

/// "100", "1e3,0,2.5": from 0 to max_magnitude. Throws InputError, naming `option`.
std::vector<double> parse_lengths(std::string_view option, std::string_view text);

/// "0.5", "1,2,4", and under great-circle "3arcsec", which becomes degrees. They ascend. Throws InputError.
std::vector<double> parse_radii(std::string_view text, Metric metric);

/// "100 x 50 x open"
std::string format_box(std::span<const double> box);

/// ", in a periodic box of 100 x 50 x open". Empty for no box.
std::string describe_box(std::span<const double> box);

/// "1,234,567"
std::string format_count(int64_t count);

/// "1 row", "60,000 rows". The default plural adds an s.
std::string count_of(int64_t count, std::string_view singular, std::string_view plural = {});

/// "0.25 s", "42 s", "3 min 05 s", "2 h 10 min"
std::string format_duration(double seconds);

/// "950", "12.3 k", "4.5 G"
std::string format_rate(double per_second);

}  // namespace knn::cli
