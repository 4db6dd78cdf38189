#pragma once

// Attributes and strings. The lock must be held.

#include <string>
#include <vector>

#include "storage/hdf5/library.hpp"

namespace knn::hdf5 {

bool has_attribute(hid_t object, const std::string& name);

/// Empty if the attribute is absent or holds no strings.
std::vector<std::string> texts_attribute(hid_t object, const std::string& name, const Checker& check);

/// Empty if the attribute is absent, or is not one string.
std::string text_attribute(hid_t object, const std::string& name, const Checker& check);

/// Empty if the attribute is absent or holds no numbers.
std::vector<double> number_attribute(hid_t object, const char* name, const Checker& check);

/// Rows of a 1-D or 2-D dataset of strings, of fixed or variable length; or of such a `field` of its records.
/// `grain` is as for read_box().
std::vector<std::string> read_strings(hid_t dataset, const std::string& field, RowRange rows,
                                      const Checker& check, std::array<int64_t, 2> grain = {});

}  // namespace knn::hdf5
