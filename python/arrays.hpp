#pragma once

// Python's arrays as the library's Rows, and arrays on a GPU for the answers.

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "knn/rows.hpp"

namespace knn::python {

/// Rows, and the Python objects that hold their memory.
struct HeldRows {
    Rows rows;
    std::shared_ptr<void> owner;
    std::vector<int32_t> groups;
};

/// A reference that any thread may drop.
std::shared_ptr<nanobind::object> share(nanobind::object object);

void bind_arrays(nanobind::module_& module);

}  // namespace knn::python
