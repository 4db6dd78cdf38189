#include "storage/input/vectors/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "core/error.hpp"

namespace knn::vectors {
namespace {

using enum Scalar::Kind;

struct Kind {
    std::string_view extension;
    Scalar scalar;
};

constexpr std::array kinds{Kind{".fvecs", {real, 4}},           Kind{".bvecs", {unsigned_integer, 1}},
                           Kind{".ivecs", {signed_integer, 4}}, Kind{".fbin", {real, 4}},
                           Kind{".f16bin", {real, 2}},          Kind{".u8bin", {unsigned_integer, 1}},
                           Kind{".i8bin", {signed_integer, 1}}};

template <typename Word>
Word word_at(std::string_view bytes, size_t index) {
    Word word{};
    std::memcpy(&word, bytes.data() + index * sizeof word, sizeof word);
    return word;
}

Header parse_prefixed(Scalar scalar, std::string_view start, int64_t file_bytes, const std::string& path) {
    const int64_t columns = word_at<int32_t>(start, 0);
    if (columns < 1 || columns > max_columns) {
        throw InputError(
            fmt::format("{} says that a row has {} values, and from 1 to {} are possible. Check that its "
                        "extension fits its format.",
                        path, columns, max_columns));
    }
    const int64_t row_bytes = 4 + columns * scalar.bytes;
    if (file_bytes % row_bytes != 0) {
        throw InputError(
            fmt::format("{} is truncated, or has the wrong extension: its {} bytes are no whole number of "
                        "rows of {} {} values. Copy or write it again.",
                        path, file_bytes, columns, scalar.name()));
    }
    return {scalar, file_bytes / row_bytes, columns, 0, true};
}

/// Empty unless the two counts explain the file's size.
template <typename Word>
std::optional<Header> parse_counts(Scalar scalar, std::string_view start, int64_t file_bytes) {
    constexpr int64_t offset = 2 * sizeof(Word);
    if (std::ssize(start) < offset) return std::nullopt;
    const auto rows = static_cast<int64_t>(word_at<Word>(start, 0));
    const auto columns = static_cast<int64_t>(word_at<Word>(start, 1));
    int64_t bytes = 0;
    if (rows < 0 || columns < 0 || __builtin_mul_overflow(columns, scalar.bytes, &bytes) ||
        __builtin_mul_overflow(rows, bytes, &bytes) || bytes != file_bytes - offset) {
        return std::nullopt;
    }
    return Header{scalar, rows, columns, offset};
}

Header parse_counted(Scalar scalar, std::string_view start, int64_t file_bytes, const std::string& path) {
    if (const auto header = parse_counts<uint32_t>(scalar, start, file_bytes)) return *header;
    if (const auto header = parse_counts<uint64_t>(scalar, start, file_bytes)) return *header;
    // For the message only. Values seldom look like a plausible 64-bit count of columns.
    const bool is_wide = std::ssize(start) >= header_bytes && word_at<uint64_t>(start, 1) >= 1 &&
                         word_at<uint64_t>(start, 1) <= uint64_t{max_columns};
    const uint64_t rows = is_wide ? word_at<uint64_t>(start, 0) : word_at<uint32_t>(start, 0);
    const uint64_t columns = is_wide ? word_at<uint64_t>(start, 1) : word_at<uint32_t>(start, 1);
    const double bytes =
        static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(scalar.bytes) +
        (is_wide ? 16 : 8);
    throw InputError(
        fmt::format("{} is {}: its header claims {} rows of {} {} values, which take {:.0f} bytes, and it "
                    "has {}. Copy it again, or correct the header or the extension.",
                    path, bytes > static_cast<double>(file_bytes) ? "truncated" : "too long", rows, columns,
                    scalar.name(), bytes, file_bytes));
}

}  // namespace

std::vector<std::string_view> extensions() {
    std::vector<std::string_view> all;
    for (const Kind& kind : kinds) all.push_back(kind.extension);
    return all;
}

Header parse_header(std::string_view extension, std::string_view start, int64_t file_bytes,
                    const std::string& path) {
    const Scalar scalar = std::ranges::find(kinds, extension, &Kind::extension)->scalar;
    const bool is_prefixed = extension.ends_with("vecs");
    if (start.size() < (is_prefixed ? 4U : 8U)) {
        throw InputError(fmt::format("{} is truncated: it ends after {} bytes. Copy or write it again.", path,
                                     file_bytes));
    }
    return (is_prefixed ? parse_prefixed : parse_counted)(scalar, start, file_bytes, path);
}

}  // namespace knn::vectors
