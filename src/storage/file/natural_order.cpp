#include "storage/file/natural_order.hpp"

#include <algorithm>

namespace knn {
namespace {

bool starts_with_digit(std::string_view text) {
    return !text.empty() && text.front() >= '0' && text.front() <= '9';
}

/// Removes the leading run of digits, and returns it without its leading zeros.
std::string_view take_number(std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

bool natural_less(std::string_view a, std::string_view b) {
    std::string_view left = a;
    std::string_view right = b;
    while (!left.empty() && !right.empty()) {
        if (starts_with_digit(left) && starts_with_digit(right)) {
            const std::string_view x = take_number(left);
            const std::string_view y = take_number(right);
            if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
        } else if (left.front() != right.front()) {
            return left < right;
        } else {
            left.remove_prefix(1);
            right.remove_prefix(1);
        }
    }
    return left.empty() && right.empty() ? a < b : left.empty();
}

std::string without_numbers(std::string_view name) {
    std::string pattern;
    while (!name.empty()) {
        if (starts_with_digit(name)) {
            take_number(name);
            pattern += '0';
        } else {
            pattern += name.front();
            name.remove_prefix(1);
        }
    }
    return pattern;
}

}  // namespace knn
