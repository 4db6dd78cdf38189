#pragma once

// From a file's bytes to UTF-8.

#include <string>
#include <string_view>

#include "io/csv/blocks.hpp"

namespace knn::csv {

struct Text {
    std::string content;  ///< UTF-8, or any code page that extends ASCII
    Encoding encoding = Encoding::utf8;
    int64_t mark_bytes = 0;  ///< of the byte-order mark, which `content` leaves out
};

/// Finds the encoding. Throws InputError for bytes that are no text.
Text decode_text(std::string bytes, const std::string& path);

std::string to_utf8(std::string bytes, Encoding encoding);

/// How long a part of Text::content is in the file.
int64_t stored_bytes(std::string_view content, Encoding encoding);

/// As it is if that is UTF-8, and otherwise taken as Latin-1.
std::string as_unicode(std::string_view text);

}  // namespace knn::csv
