#pragma once

// Between HDF5's types and ours. The lock must be held.

#include <optional>
#include <string>

#include "storage/hdf5/library.hpp"
#include "storage/shard/scalar.hpp"

namespace knn::hdf5 {

struct StoredType {
    Scalar scalar;  ///< the stored one, or else the nearest that holds it
    std::string name;
    bool is_plain = false;  ///< the stored bytes are as `scalar` says
};

/// Empty unless the type is a float, an integer of up to 64 bits, or a boolean.
std::optional<StoredType> classify(hid_t type, const Checker& check);

/// The type of an element in memory.
Handle memory_type(ElementType type, const Checker& check);
Handle memory_type(Scalar number, const Checker& check);

/// Whether the type holds, at any depth, a value of variable length or a reference.
bool has_pointers(hid_t type, const Checker& check);

}  // namespace knn::hdf5
