#pragma once

// The file of --config. Nothing else reads TOML.

#include <cstdint>
#include <string>
#include <vector>

namespace knn::cli {

struct Setting {
    std::string key;
    /// One or more, as they would be typed on the command line.
    std::vector<std::string> values;
    /// False if some value is a number or a boolean, whose spelling is lost: 1.10 has become 1.1.
    bool is_quoted = true;
    int64_t line = 0;
};

/// Throws InputError, naming `path` and the line, unless `text` is TOML and a flat list of settings.
std::vector<Setting> parse_config(std::string text, const std::string& path);

/// For --version.
std::string toml_library_version();

}  // namespace knn::cli
