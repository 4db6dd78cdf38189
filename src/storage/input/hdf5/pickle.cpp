#include "storage/input/hdf5/pickle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "storage/shard/unicode.hpp"

namespace knn::hdf5 {
namespace {

/// Python's raw-unicode-escape: Latin-1, with \uXXXX and \UXXXXXXXX.
std::string unescape_unicode(std::string_view line) {
    std::string text;
    for (size_t i = 0; i < line.size(); ++i) {
        uint32_t code = static_cast<uint8_t>(line[i]);
        const std::string_view rest = line.substr(i);
        const size_t digits = rest.starts_with("\\u") ? 4 : rest.starts_with("\\U") ? 8 : 0;
        if (digits > 0 && rest.size() >= 2 + digits) {
            std::from_chars(rest.data() + 2, rest.data() + 2 + digits, code, 16);
            i += 1 + digits;
        }
        append_utf8(text, code);
    }
    return text;
}

/// A stack machine, with the operations of Python's pickletools. A fault throws std::logic_error.
class Unpickler {
public:
    explicit Unpickler(std::string_view bytes) : rest_(bytes) {}

    Pickle run() {
        for (char operation = take(1)[0]; operation != '.'; operation = take(1)[0]) {
            if (!load_scalar(operation) && !load_compound(operation) && !keep_books(operation))
                throw std::invalid_argument("unknown operation");
        }
        pickle_.whole = top();
        return std::move(pickle_);
    }

private:
    using Kind = Pickle::Value::Kind;

    bool load_scalar(char operation) {
        switch (operation) {
            case 'N':
                return push(Kind::none);
            case 'V':
                return push(Kind::text, unescape_unicode(line()));
            case 'S': {
                const std::string_view quoted = line();
                return push(Kind::text, quoted.substr(1, quoted.size() - 2));
            }
            case '\x8c':
            case 'U':
            case 'C':
                return push(Kind::text, take(integer(1)));
            case 'X':
            case 'T':
            case 'B':
                return push(Kind::text, take(integer(4)));
            case 'I':
            case 'L':
            case 'F': {
                const std::string_view digits = line();
                return push(Kind::number, digits.substr(0, digits.find('L')));
            }
            case '\x88':
                return push(Kind::number, "1");
            case '\x89':
                return push(Kind::number, "0");
            case 'K':
                return push(Kind::number, std::to_string(integer(1)));
            case 'M':
                return push(Kind::number, std::to_string(integer(2)));
            case 'J':
                return push(Kind::number, std::to_string(static_cast<int32_t>(integer(4))));
            case 'G': {
                const auto real = std::bit_cast<double>(__builtin_bswap64(integer(8)));
                return std::isnan(real) ? push(Kind::none) : push(Kind::number, fmt::format("{}", real));
            }
            default:
                return false;
        }
    }

    bool load_compound(char operation) {
        switch (operation) {
            case ')':
            case ']':
                return push(Kind::sequence);
            case '\x85':
                return push(Kind::sequence, "", pop(1));
            case '\x86':
                return push(Kind::sequence, "", pop(2));
            case '\x87':
                return push(Kind::sequence, "", pop(3));
            case 'l':
            case 't':
                return push(Kind::sequence, "", pop_to_mark());
            case 'a':
                return extend(pop(1));
            case 'e':
                return extend(pop_to_mark());
            case 'b':
                return extend(std::exchange(pickle_.values[pop(1).front()].items, {}));
            case 'c':
                line();
                return push(Kind::object, line());
            case '\x93':
                return push(Kind::object, std::string(pickle_.values[pop(2).back()].text));
            case 'R':
                pop(2);
                return push(Kind::object);
            default:
                return false;
        }
    }

    bool keep_books(char operation) {
        switch (operation) {
            case '(':
                marks_.push_back(stack_.size());
                break;
            case '\x80':
                take(1);
                break;
            case '\x95':
                take(8);
                break;
            case '\x94':
                memo_.emplace(memo_.size(), top());
                break;
            case 'p':
            case 'q':
            case 'r':
                memo_[memo_key(operation - 'p')] = top();
                break;
            case 'g':
            case 'h':
            case 'j':
                stack_.push_back(memo_.at(memo_key(operation - 'g')));
                break;
            default:
                return false;
        }
        return true;
    }

    /// It is written in digits, in one byte, or in four.
    uint64_t memo_key(int form) {
        return form == 0 ? std::stoull(std::string(line())) : integer(form == 1 ? 1 : 4);
    }

    std::string_view take(size_t bytes) {
        const std::string_view taken = rest_.substr(0, bytes);
        rest_ = rest_.substr(bytes);
        return taken;
    }

    std::string_view line() {
        const std::string_view text = take(rest_.find('\n'));
        take(1);
        return text;
    }

    uint64_t integer(size_t bytes) {
        uint64_t value = 0;
        std::memcpy(&value, take(bytes).data(), bytes);
        return value;
    }

    [[nodiscard]] size_t top() const { return stack_.at(stack_.size() - 1); }

    std::vector<size_t> pop(size_t count) {
        if (count > stack_.size()) throw std::out_of_range("the stack is empty");
        std::vector<size_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
        stack_.resize(stack_.size() - count);
        return items;
    }

    std::vector<size_t> pop_to_mark() {
        const size_t mark = marks_.at(marks_.size() - 1);
        marks_.pop_back();
        return pop(stack_.size() - mark);
    }

    bool push(Kind kind, std::string_view text = "", std::vector<size_t> items = {}) {
        stack_.push_back(pickle_.values.size());
        pickle_.values.push_back({kind, std::string(text), std::move(items)});
        return true;
    }

    bool extend(const std::vector<size_t>& more) {
        std::vector<size_t>& items = pickle_.values[top()].items;
        items.insert(items.end(), more.begin(), more.end());
        return true;
    }

    std::string_view rest_;
    Pickle pickle_;
    std::vector<size_t> stack_;
    std::vector<size_t> marks_;
    std::unordered_map<uint64_t, size_t> memo_;
};

}  // namespace

std::optional<Pickle> unpickle(std::string_view bytes) {
    try {
        return Unpickler(bytes).run();
    } catch (const std::logic_error&) {
        return std::nullopt;
    }
}

}  // namespace knn::hdf5
