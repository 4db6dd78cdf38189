#include "io/csv/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "io/scalar.hpp"

namespace knn::csv {
namespace {

bool continues(char byte) {
    return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80;
}

bool is_utf8(std::string_view text) {
    for (size_t i = 0; i < text.size();) {
        const int ones = std::countl_one(static_cast<uint8_t>(text[i++]));
        if (ones == 1 || ones > 4) return false;
        for (int more = 1; more < ones; ++more) {
            if (i == text.size() || !continues(text[i++])) return false;
        }
    }
    return true;
}

}  // namespace

Text decode_text(std::string bytes, const std::string& path) {
    Text text;
    if (bytes.starts_with("\xEF\xBB\xBF")) {
        text.mark_bytes = 3;
    } else if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
        text.encoding = bytes[0] == '\xFF' ? Encoding::utf16_little : Encoding::utf16_big;
        text.mark_bytes = 2;
    } else if (bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0')) {
        text.encoding = bytes[1] == '\0' ? Encoding::utf16_little : Encoding::utf16_big;
    }
    const bool is_cut = text.encoding != Encoding::utf8 && bytes.size() % 2 != 0;
    bytes.erase(0, text.mark_bytes);
    text.content = to_utf8(std::move(bytes), text.encoding);
    if (is_cut || text.content.find('\0') != std::string::npos) {
        throw InputError(fmt::format(
            "{} is not text in UTF-8 or UTF-16, or is damaged. Save it again as CSV in UTF-8.", path));
    }
    if (text.content.ends_with('\x1a')) text.content.pop_back();  // DOS's end of file
    return text;
}

std::string to_utf8(std::string bytes, Encoding encoding) {
    if (encoding == Encoding::utf8) return bytes;
    const size_t high = encoding == Encoding::utf16_little ? 1 : 0;
    const size_t units = bytes.size() / 2;
    const auto unit = [&](size_t i) {
        return static_cast<uint8_t>(bytes[2 * i + high]) * 256U +
               static_cast<uint8_t>(bytes[2 * i + 1 - high]);
    };
    std::string text;
    text.reserve(units);
    for (size_t i = 0; i < units; ++i) {
        uint32_t code = unit(i);
        if ((code & 0xfc00U) == 0xd800 && i + 1 < units && (unit(i + 1) & 0xfc00U) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(++i) & 0x3ffU));
        }
        append_utf8(text, code);
    }
    return text;
}

int64_t stored_bytes(std::string_view content, Encoding encoding) {
    if (encoding == Encoding::utf8) return std::ssize(content);
    int64_t units = 0;
    for (const char byte : content) units += continues(byte) ? 0 : static_cast<uint8_t>(byte) >= 0xf0 ? 2 : 1;
    return 2 * units;
}

std::string as_unicode(std::string_view text) {
    if (is_utf8(text)) return std::string(text);
    std::string converted;
    for (const char byte : text) append_utf8(converted, static_cast<uint8_t>(byte));
    return converted;
}

}  // namespace knn::csv
