#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace knn {

/// Appends a code point in UTF-8, or U+FFFD for a number that is none.
void append_utf8(std::string& text, uint32_t code);

bool is_utf8(std::string_view text);

// Text that is not UTF-8 is its own normal form.

/// One encoding of each character: an e and a combining accent become the single letter.
std::string to_nfc(std::string_view text);
/// Besides, the plain form of each character: a ligature, a full-width letter or a no-break space become
/// ordinary ones.
std::string to_nfkc(std::string_view text);

/// For a message about UTF-8 text: with \u escapes for control characters, and for those that are not plain.
std::string with_escapes(std::string_view text);

}  // namespace knn
