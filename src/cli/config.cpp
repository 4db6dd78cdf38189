#include "cli/config.hpp"

// In a debug build toml++ asserts on some typing mistakes, such as [}, which it otherwise reports.
#define TOML_ASSERT(condition) static_assert(true)

#include <fmt/format.h>
#include <toml++/toml.h>

#include "core/error.hpp"

namespace knn::cli {
namespace {

[[noreturn]] void refuse_at(const toml::source_region& place, std::string_view problem) {
    throw InputError(fmt::format("{}, line {}: {}.", *place.path, place.begin.line, problem));
}

std::string word_of(const toml::node& value, std::string_view text) {
    if (value.is_integer()) return std::to_string(value.ref<int64_t>());
    if (value.is_floating_point()) return fmt::format("{}", value.ref<double>());
    if (value.is_boolean()) return value.ref<bool>() ? "true" : "false";
    if (!value.is_string()) {
        refuse_at(value.source(), R"(expected a setting such as k = 10 or train = ["a.h5", "b.h5"])");
    }
    // "runs\train.h5" is valid TOML, for a name with a tab in it that nobody means.
    const auto& word = value.ref<std::string>();
    const bool has_escaped_tab = word.find('\t') != std::string::npos && text.find(word) == std::string::npos;
    if (has_escaped_tab || word.find_first_of("\\\b\f\n\r") != std::string::npos) {
        refuse_at(value.source(), "a value cannot hold backslashes or line breaks. Write paths with /");
    }
    return word;
}

}  // namespace

std::vector<Setting> parse_config(std::string text, const std::string& path) {
    // Some editors end lines with CR alone, which TOML does not allow.
    for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
    }
    toml::table table;
    try {
        table = toml::parse(text, path);
    } catch (const toml::parse_error& error) {
        refuse_at(error.source(),
                  fmt::format("this is not TOML ({}). Set each key once, put text in quotes as in "
                              "train = \"data/a.h5\", write paths with /, and save the file as UTF-8",
                              error.description()));
    }
    std::vector<Setting> settings;
    for (const auto& [key, node] : table) {
        Setting setting{.key = std::string(key.str()), .line = node.source().begin.line};
        const auto add = [&](const toml::node& value) {
            setting.values.push_back(word_of(value, text));
            if (!value.is_string()) setting.is_quoted = false;
        };
        if (const toml::array* values = node.as_array(); values != nullptr && !values->empty()) {
            for (const toml::node& value : *values) add(value);
        } else {
            add(node);
        }
        settings.push_back(std::move(setting));
    }
    return settings;
}

std::string toml_library_version() {
    return fmt::format("{}.{}.{}", TOML_LIB_MAJOR, TOML_LIB_MINOR, TOML_LIB_PATCH);
}

}  // namespace knn::cli
