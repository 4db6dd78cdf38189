#include "cli/config_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace knn::cli {
namespace {

using Tokens = std::vector<std::string>;

constexpr std::string_view punctuation = "=[],";

bool is_word(const std::string& token) {
    return punctuation.find(token.front()) == std::string_view::npos;
}

/// A token is a string with its quotes, a bare word, or one mark of punctuation.
void add_tokens(std::string_view line, Tokens& tokens) {
    constexpr std::string_view blanks = " \t\r";
    for (size_t begin = line.find_first_not_of(blanks); begin < line.size() && line[begin] != '#';) {
        const char first = line[begin];
        size_t end = begin + 1;
        if (first == '"' || first == '\'') {
            const size_t close = line.find(first, end);
            if (close == std::string_view::npos) throw InputError("a string is not closed");
            if (line.substr(begin, close - begin).find('\\') != std::string_view::npos) {
                throw InputError("backslashes are not supported. Write the characters themselves");
            }
            end = close + 1;
        } else if (punctuation.find(first) == std::string_view::npos) {
            end = line.find_first_of(" \t\r#=[],", end);
        }
        tokens.emplace_back(line.substr(begin, end - begin));
        begin = line.find_first_not_of(blanks, end);
    }
}

bool has_open_array(const Tokens& tokens) {
    return std::ranges::count(tokens, "[") > std::ranges::count(tokens, "]");
}

bool is_assignment(const Tokens& tokens) {
    if (tokens.size() < 3 || !is_word(tokens[0]) || tokens[1] != "=") return false;
    if (tokens.size() == 3) return is_word(tokens[2]);
    if (tokens.size() == 4 || tokens[2] != "[" || tokens.back() != "]") return false;
    for (size_t i = 3; i + 1 < tokens.size(); ++i) {
        if (i % 2 == 1 ? !is_word(tokens[i]) : tokens[i] != ",") return false;
    }
    return true;
}

}  // namespace

std::string tidy_config(std::istream& toml, const std::string& name) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    std::string tidy;
    std::set<std::string> keys;
    Tokens tokens;
    int line_number = 0;
    try {
        for (std::string line; std::getline(toml, line);) {
            if (++line_number == 1 && line.starts_with(byte_order_mark))
                line.erase(0, byte_order_mark.size());
            add_tokens(line, tokens);
            if (tokens.empty() || has_open_array(tokens)) continue;
            if (!is_assignment(tokens)) {
                throw InputError(R"(expected a setting such as k = 10 or train = ["a.h5", "b.h5"])");
            }
            if (!keys.insert(tokens[0]).second) throw InputError(tokens[0] + " is set twice");
            if (tokens[tokens.size() - 2] == ",") tokens.erase(tokens.end() - 2);
            for (const std::string& token : tokens) tidy += token;
            tidy += '\n';
            tokens.clear();
        }
        if (!tokens.empty()) throw InputError("an array is not closed");
    } catch (const InputError& error) {
        throw InputError(fmt::format("{}, line {}: {}.", name, line_number, error.what()));
    }
    return tidy;
}

}  // namespace knn::cli
