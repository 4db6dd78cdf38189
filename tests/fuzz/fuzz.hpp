#pragma once

// A parser may refuse its input with an InputError. Any other exception, or a broken promise, is a finding.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "core/error.hpp"

namespace knn::fuzz {

/// Each fuzzer defines it.
void parse(std::string_view input);

inline void require(bool kept, const char* promise) {
    if (kept) return;
    std::fprintf(stderr, "broken promise: %s\n", promise);
    std::abort();
}

/// Removes the first byte; 0 if there is none.
inline unsigned take_byte(std::string_view& input) {
    if (input.empty()) return 0;
    const auto byte = static_cast<uint8_t>(input.front());
    input.remove_prefix(1);
    return byte;
}

inline int run(const uint8_t* data, size_t size) {
    try {
        parse({reinterpret_cast<const char*>(data), size});
    } catch (const InputError& error) {
        require(error.what()[0] != '\0', "a refusal has a message");
    }
    return 0;
}

}  // namespace knn::fuzz
