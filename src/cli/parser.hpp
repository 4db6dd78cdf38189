#pragma once

// What a command declares its options to. It hides CLI11, whose header is slow to compile.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/values.hpp"

namespace knn::cli {

using Arguments = std::vector<std::string>;

/// Targets must outlive parse(). Values are converted here and not by CLI11, which reads 010 as eight.
/// A mistake on the command line is an InputError.
class Parser {
public:
    using Store = std::function<void(const std::string&)>;

    /// `name` is what was typed before the `arguments`, such as "knn_mpi verify". The `commands` could have
    /// come next.
    Parser(std::string name, Arguments arguments, Arguments commands = {});
    ~Parser();

    /// The heading under which --help lists the next options.
    void group(const std::string& heading);

    void flag(const std::string& names, bool& target, const std::string& description);
    void value(const std::string& names, const std::string& placeholder, const std::string& description,
               const Store& store);
    /// Any number of words, each of which may be several with commas. `store` gets them one by one.
    void each(const std::string& name, const std::string& placeholder, const std::string& description,
              const Store& store);
    /// One word with commas on the command line. An array in --config arrives as such a word.
    void joined(const std::string& name, const std::string& placeholder, const std::string& description,
                const Store& store);
    void sources(const std::string& name, Arguments& target, const std::string& description,
                 const std::string& placeholder = "SOURCE...");
    void path(const std::string& names, const std::string& placeholder, std::string& target,
              const std::string& description);

    template <class Target>
    void integer(const std::string& name, Target& target, IntegerRange range,
                 const std::string& description) {
        value(name, "N", description,
              [&target, name, range](const std::string& text) { target = parse_integer(name, text, range); });
    }

    /// --quiet.
    void quiet();
    /// --config, whose file may give any option that is declared after it.
    void config(std::string& path);

    /// False if the arguments ask for help().
    [[nodiscard]] bool parse();
    /// The list of options, between two texts.
    [[nodiscard]] std::string help(std::string_view before, std::string_view after) const;

    [[nodiscard]] const Arguments& arguments() const { return arguments_; }
    [[nodiscard]] const std::string& config_text() const { return config_text_; }
    [[nodiscard]] bool is_quiet() const { return quiet_; }
    /// Whether the command line or the file has an option besides these.
    [[nodiscard]] bool has_other_than(const Arguments& names) const;

    void require(const std::string& name, std::string_view meaning) const;
    [[noreturn]] void refuse(std::string_view problem) const;

private:
    struct App;

    void take_config();

    std::string name_;
    Arguments arguments_;
    Arguments commands_;
    std::unique_ptr<App> app_;
    std::string config_path_;
    std::string config_text_;
    bool quiet_ = false;
};

/// The position of `text` among `names`. Throws InputError, naming `option`.
size_t parse_choice(std::string_view option, const std::string& text,
                    const std::vector<std::string_view>& names);

/// For --version.
std::string option_parser_version();

}  // namespace knn::cli
