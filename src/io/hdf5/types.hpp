#pragma once

// Between HDF5's types and ours. The lock must be held.

#include <optional>
#include <string>

#include "io/hdf5/library.hpp"

namespace knn::hdf5 {

struct StoredType {
    ElementType element;  ///< in which the values travel
    std::string name;
    bool native;  ///< the stored bytes need no conversion
};

/// Empty unless the type is a number or a boolean.
std::optional<StoredType> classify(hid_t type, const Checker& check);

/// The type of an element in memory.
Handle memory_type(ElementType type, const Checker& check);

}  // namespace knn::hdf5
