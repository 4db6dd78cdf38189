#pragma once

// Python's pickles, as far as pandas puts names and text into them. Nothing in one is ever run.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace knn::hdf5 {

struct Pickle {
    struct Value {
        /// `none` is also NaN. `object` is what Python would have to build; its items are those of its state.
        enum class Kind { none, text, number, sequence, object };

        Kind kind = Kind::none;
        std::string text;           ///< in UTF-8; a number is spelled out, and a global object named
        std::vector<size_t> items;  ///< places in `values`
    };

    std::vector<Value> values;
    size_t whole = 0;  ///< the place of the value that was pickled
};

/// Empty if the pickle is damaged, or holds what is not known here.
std::optional<Pickle> unpickle(std::string_view bytes);

}  // namespace knn::hdf5
