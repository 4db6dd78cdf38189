#include "storage/numpy/header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "core/units.hpp"
#include "storage/shard/unicode.hpp"

namespace knn::npy {
namespace {

constexpr int64_t max_header_bytes = mebibyte;
/// numpy's own limit on an item.
constexpr int64_t max_cell_bytes = (int64_t{1} << 31) - 1;
constexpr int max_depth = 8;

InputError damaged(const std::string& path, std::string_view why) {
    return InputError(fmt::format("{} has a damaged .npy header: {}. Copy or write it again.", path, why));
}

InputError truncated(const std::string& path, int64_t bytes) {
    return InputError(
        fmt::format("{} is truncated: it ends after {} bytes. Copy or write it again.", path, bytes));
}

/// Reads the few Python literals that numpy writes.
class Parser {
public:
    Parser(std::string_view text, bool is_utf8, const std::string& path)
        : text_(text), is_utf8_(is_utf8), path_(path) {}

    Header dictionary() {
        Header header;
        std::vector<std::string> keys;
        sequence('{', '}', [&] {
            const std::string key = quoted();
            if (std::ranges::count(keys, key) > 0) throw damaged(path_, "a key is repeated");
            keys.push_back(key);
            expect(":");
            if (key == "descr") {
                header.fields = type(0, header.cell_bytes);
            } else if (key == "shape") {
                header.shape = shape();
            } else if (key == "fortran_order") {
                header.fortran_order = accept("True");
                if (!header.fortran_order) expect("False");
            } else {
                throw damaged(path_, "it has an unknown key");
            }
        });
        if (keys.size() != 3) throw damaged(path_, "it lacks descr, fortran_order or shape");
        if (peek() != '\0' || !text_.empty()) throw damaged(path_, "text follows its dictionary");
        return header;
    }

private:
    char peek() {
        text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
        return text_.empty() ? '\0' : text_.front();
    }

    bool accept(std::string_view token) {
        peek();
        if (!text_.starts_with(token)) return false;
        text_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!accept(token)) throw damaged(path_, fmt::format("it lacks a {}", token));
    }

    template <typename Item>
    void sequence(char open, char close, const Item& item) {
        expect({&open, 1});
        while (peek() != close) {
            item();
            if (!accept(",")) break;
        }
        expect({&close, 1});
    }

    std::string quoted() {
        const char quote = peek();
        if (quote != '\'' && quote != '"') throw damaged(path_, "it lacks a string");
        std::string value;
        for (size_t i = 1; i < text_.size(); ++i) {
            if (text_[i] == quote) {
                text_.remove_prefix(i + 1);
                return value;
            }
            if (text_[i] == '\\' && i + 1 < text_.size()) ++i;
            if (is_utf8_) {
                value += text_[i];
            } else {
                append_utf8(value, static_cast<uint8_t>(text_[i]));
            }
        }
        throw damaged(path_, "a string is not closed");
    }

    std::vector<int64_t> shape() {
        std::vector<int64_t> sizes;
        sequence('(', ')', [&] {
            int64_t size = 0;
            const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), size);
            if (error != std::errc{} || size < 0 || sizes.size() == 64)
                throw damaged(path_, "a shape is impossible");
            text_.remove_prefix(end - text_.data());
            accept("L");  // Python 2
            sizes.push_back(size);
        });
        return sizes;
    }

    /// Such as "<f4", "|S10" or "<M8[ns]".
    Scalar scalar() {
        using enum Scalar::Kind;
        std::string code = quoted();
        const bool big_endian = code.starts_with('>');
        if (code.find_first_of("<>|=") == 0) code.erase(0, 1);
        if (code.starts_with('O')) {
            throw PickledArray(
                fmt::format("{} holds pickled Python objects. Save it with a plain type, as in "
                            "numpy.save(FILE, x.astype(float)) or x.astype(str).",
                            path_));
        }
        int64_t size = 0;
        if (code.empty() ||
            std::from_chars(code.data() + 1, code.data() + code.size(), size).ec != std::errc{} || size < 0 ||
            size > max_cell_bytes) {
            throw damaged(path_, "a type is unknown");
        }
        const char letter = code.front();
        const bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
        Scalar found{other, letter == 'U' ? 4 * size : size, big_endian && size > 1};
        if (letter == 'b' && size == 1) found.kind = boolean;
        if (letter == 'u' && is_word) found.kind = unsigned_integer;
        if (letter == 'i' && is_word) found.kind = signed_integer;
        if (letter == 'f' && is_word && size > 1) found.kind = real;
        if (letter == 'S' && size > 0) found = {text, size};
        if (letter == 'U' && size > 0) found = {wide_text, 4 * size, big_endian};
        return found;
    }

    /// A field is ('name', type) or ('name', type, shape), where the name may be ('title', 'name').
    Field field(int depth, int64_t offset) {
        Field found{.offset = offset};
        expect("(");
        if (peek() == '(') {
            sequence('(', ')', [&] { found.name = quoted(); });
        } else {
            found.name = quoted();
        }
        expect(",");
        const bool is_nested = peek() == '[';
        int64_t bytes = 0;
        const std::vector<Field> inner = type(depth + 1, bytes);
        found.scalar = is_nested ? Scalar{Scalar::Kind::other, bytes} : inner.front().scalar;
        if (accept(",") && peek() == '(') {
            for (const int64_t size : shape()) {
                if (size > max_cell_bytes || (found.count *= size) > max_cell_bytes)
                    throw damaged(path_, "a field is too large");
            }
            accept(",");
        }
        expect(")");
        return found;
    }

    std::vector<Field> type(int depth, int64_t& bytes) {
        std::vector<Field> fields;
        bytes = 0;
        const auto add = [&](const Field& one) {
            if (one.scalar.bytes > max_cell_bytes ||
                (bytes += one.count * one.scalar.bytes) > max_cell_bytes) {
                throw damaged(path_, "an item is too large");
            }
            fields.push_back(one);
        };
        if (peek() != '[') {
            add({"", scalar()});
            return fields;
        }
        if (depth == max_depth) throw damaged(path_, "its types nest too deeply");
        sequence('[', ']', [&] { add(field(depth, bytes)); });
        std::erase_if(fields, [](const Field& one) { return one.name.empty(); });  // padding
        if (fields.empty()) fields.push_back({"", {Scalar::Kind::other, bytes}});
        return fields;
    }

    std::string_view text_;
    bool is_utf8_;
    const std::string& path_;
};

int64_t dictionary_offset(std::string_view start) {
    return start[signature.size()] == 1 ? 10 : 12;
}

void check_size(const Header& header, int64_t file_bytes, const std::string& path) {
    int64_t bytes = std::max<int64_t>(header.cell_bytes, 1);
    for (const int64_t size : header.shape) {
        if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
            throw damaged(path, "its shape is more than can be addressed");
    }
    if (header.cell_bytes == 0 || std::ranges::count(header.shape, 0) > 0) bytes = 0;
    const int64_t stored = file_bytes - header.data_offset;
    if (bytes > stored) {
        throw InputError(fmt::format(
            "{} is truncated: its shape {} needs {} bytes of values, and it has {}. Copy or write it again.",
            path, fmt::join(header.shape, " x "), bytes, stored));
    }
    if (bytes < stored) {
        throw InputError(fmt::format(
            "{} has {} bytes after its array, perhaps further arrays. Save each to a file of its own.", path,
            stored - bytes));
    }
}

}  // namespace

int64_t header_bytes(std::string_view start, const std::string& path) {
    if (std::ssize(start) < preamble_bytes) throw truncated(path, std::ssize(start));
    if (!start.starts_with(signature)) throw damaged(path, "it has no signature");
    if (const int version = static_cast<uint8_t>(start[signature.size()]); version < 1 || version > 3) {
        throw InputError(fmt::format(
            "{} is a .npy file of version {}, and only 1 to 3 are read. Save it again with numpy.save.", path,
            version));
    }
    int64_t length = 0;
    for (int64_t i = dictionary_offset(start); i-- > 8;)
        length = length * 256 + static_cast<uint8_t>(start[i]);
    if (length > max_header_bytes - preamble_bytes)
        throw damaged(path, fmt::format("it claims to be {} bytes long", length));
    return dictionary_offset(start) + length;
}

Header parse_header(std::string_view start, int64_t file_bytes, const std::string& path) {
    const int64_t bytes = header_bytes(start, path);
    if (bytes > std::ssize(start) || bytes > file_bytes) throw truncated(path, file_bytes);
    const int64_t offset = dictionary_offset(start);
    Header header =
        Parser(start.substr(offset, bytes - offset), start[signature.size()] == 3, path).dictionary();
    header.data_offset = bytes;
    check_size(header, file_bytes, path);
    return header;
}

}  // namespace knn::npy
