#include "storage/shard/unicode.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

namespace knn {
namespace {

constexpr int32_t replacement_character = 0xfffd;

const uint8_t* units_of(std::string_view text) {
    return reinterpret_cast<const uint8_t*>(text.data());
}

std::string normalised(std::string_view text, unsigned options) {
    if (std::ranges::all_of(text, [](uint8_t unit) { return unit < 0x80; })) return std::string(text);
    uint8_t* units = nullptr;
    const utf8proc_ssize_t count = utf8proc_map(units_of(text), std::ssize(text), &units,
                                                static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
    const std::unique_ptr<void, void (*)(void*)> owner(units, std::free);
    if (count == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
    return count < 0 ? std::string(text) : std::string(units, units + count);
}

}  // namespace

void append_utf8(std::string& text, uint32_t code) {
    const auto point = static_cast<int32_t>(code);
    std::array<uint8_t, 4> units{};
    const utf8proc_ssize_t count =
        utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : replacement_character, units.data());
    text.append(units.begin(), units.begin() + count);
}

bool is_utf8(std::string_view text) {
    if (std::ranges::all_of(text, [](uint8_t unit) { return unit < 0x80; })) return true;
    return utf8proc_decompose(units_of(text), std::ssize(text), nullptr, 0, {}) >= 0;
}

std::string to_nfc(std::string_view text) {
    return normalised(text, UTF8PROC_COMPOSE);
}

std::string to_nfkc(std::string_view text) {
    return normalised(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT);
}

std::string with_escapes(std::string_view text) {
    std::string shown;
    while (!text.empty()) {
        int32_t point = 0;
        const utf8proc_ssize_t count = utf8proc_iterate(units_of(text), std::ssize(text), &point);
        const std::string_view character = text.substr(0, std::max<utf8proc_ssize_t>(count, 1));
        if (utf8proc_category(point) != UTF8PROC_CATEGORY_CC && to_nfkc(character) == character) {
            shown += character;
        } else {
            shown += point > 0xffff ? fmt::format("\\U{:08x}", point) : fmt::format("\\u{:04x}", point);
        }
        text.remove_prefix(character.size());
    }
    return shown;
}

}  // namespace knn
