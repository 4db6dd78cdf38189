#include "cli/parser.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "cli/config.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn::cli {
namespace {

/// CLI11's own layout changes from one release to the next.
class OptionList final : public CLI::Formatter {
public:
    OptionList() { label("POSITIONALS", "Positionals"); }

    std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override { return {}; }
    std::string make_option(const CLI::Option* option, bool is_positional) const override {
        std::string text;
        std::string name = make_option_name(option, is_positional) + " " + option->get_type_name();
        std::istringstream description(option->get_description());
        for (std::string line; std::getline(description, line); name.clear()) {
            text += fmt::format("  {:<25} {}\n", name, line);
        }
        return text;
    }
};

}  // namespace

struct Parser::App : CLI::App {
    /// The options that name files.
    std::set<const CLI::Option*> paths;

    /// Throws InputError or CLI::ParseError.
    void apply(const Setting& setting, CLI::Option& option) const {
        if (option.count() > 0) throw InputError(option.get_name() + " is set twice. Keep one of its keys.");
        if (std::ssize(setting.values) > std::max(1, option.get_items_expected_max())) {
            throw InputError(option.get_name() + " takes one value.");
        }
        if (!setting.is_quoted && paths.contains(&option)) {
            throw InputError(option.get_name() + " takes a path. Put it in quotes.");
        }
        option.add_result(setting.values)->run_callback();
    }
};

Parser::Parser(std::string name, Arguments arguments, Arguments commands)
    : name_(std::move(name)),
      arguments_(std::move(arguments)),
      commands_(std::move(commands)),
      app_(std::make_unique<App>()) {
    app_->formatter(std::make_shared<OptionList>());
    app_->allow_extras();
    group("Options");
    app_->set_help_flag("-h,--help", "show this text");
}

Parser::~Parser() = default;

void Parser::group(const std::string& heading) {
    app_->option_defaults()->group(heading);
}

void Parser::flag(const std::string& names, bool& target, const std::string& description) {
    app_->add_flag(names, target, description);
}

void Parser::value(const std::string& names, const std::string& placeholder, const std::string& description,
                   const Store& store) {
    app_->add_option_function<std::string>(names, store, description)->type_name(placeholder);
}

void Parser::each(const std::string& name, const std::string& placeholder, const std::string& description,
                  const Store& store) {
    const auto store_all = [store](const Arguments& parts) { std::ranges::for_each(parts, store); };
    app_->add_option_function<Arguments>(name, store_all, description)
        ->type_name(placeholder)
        ->delimiter(',');
}

void Parser::joined(const std::string& name, const std::string& placeholder, const std::string& description,
                    const Store& store) {
    const auto join = [store](const Arguments& parts) { store(fmt::format("{}", fmt::join(parts, ","))); };
    app_->add_option_function<Arguments>(name, join, description)
        ->type_name(placeholder)
        ->allow_extra_args(false);
}

void Parser::sources(const std::string& name, Arguments& target, const std::string& description,
                     const std::string& placeholder) {
    const auto store = [&target](const Arguments& values) { target = values; };
    app_->paths.insert(
        app_->add_option_function<Arguments>(name, store, description)->type_name(placeholder));
}

void Parser::path(const std::string& names, const std::string& placeholder, std::string& target,
                  const std::string& description) {
    value(names, placeholder, description, [&target, names](const std::string& text) {
        if (text.empty() || text.starts_with("--")) {
            throw InputError(fmt::format("{} takes a path, not '{}'.", names, text));
        }
        target = text;
    });
    app_->paths.insert(app_->get_options().back());
}

void Parser::quiet() {
    flag("--quiet", quiet_, "print errors only");
}

void Parser::config(std::string& path) {
    value("--config", "FILE", "take options from a TOML file; the command line wins",
          [this, &path](const std::string& text) { path = config_path_ = text; });
    for (CLI::Option* option : app_->get_options()) option->configurable(false);
}

void Parser::take_config() {
    // It may be a pipe, or a table that was named by mistake.
    constexpr int64_t most_bytes = 64 * mebibyte;
    std::ifstream file(config_path_);
    for (char byte = 0; file.get(byte); config_text_ += byte) {
        if (std::ssize(config_text_) < most_bytes) continue;
        refuse(fmt::format("--config {} is over {}: give a file of options", config_path_,
                           format_bytes(most_bytes)));
    }
    if (!file.eof()) refuse(fmt::format("--config {} was not readable (missing?)", config_path_));

    const std::vector<CLI::Option*> typed = app_->parse_order();
    for (const Setting& setting : parse_config(config_text_, config_path_)) {
        CLI::Option* option = app_->get_option_no_throw((setting.key.size() == 1 ? "-" : "--") + setting.key);
        if (option == nullptr || !option->get_configurable()) {
            throw InputError(fmt::format(
                "{} has the unknown key '{}' on line {}. Keys are the options of {} --help without their "
                "leading dashes, such as k, output and chunk-rows.",
                config_path_, setting.key, setting.line, name_));
        }
        if (std::ranges::count(typed, option) > 0) continue;
        const std::string place = fmt::format("{}, line {}", config_path_, setting.line);
        try {
            app_->apply(setting, *option);
        } catch (const InputError& error) {
            throw InputError(fmt::format("{}: {}", place, error.what()));
        } catch (const CLI::ParseError&) {  // CLI11 converts only flags.
            throw InputError(fmt::format("{}: {} takes true or false.", place, setting.key));
        }
    }
}

bool Parser::parse() {
    try {
        app_->parse(Arguments(arguments_.rbegin(), arguments_.rend()));
    } catch (const CLI::CallForHelp&) {
        return false;
    } catch (const CLI::ArgumentMismatch& error) {
        const std::string_view text = error.what();
        refuse(fmt::format("{} {}", text.substr(0, text.find(':')),
                           text.ends_with("missing") ? "needs a value" : "takes one value, once"));
    } catch (const CLI::ParseError& error) {
        refuse(error.what());
    }
    if (!config_path_.empty()) take_config();
    Arguments extras = app_->remaining();
    std::erase(extras, "--");
    if (extras.empty()) return true;
    const std::string& extra = extras.front();
    if (std::ranges::count(commands_, extra) > 0) {
        refuse(fmt::format("a command comes before its options, as in '{} {} ...'", name_, extra));
    }
    refuse(fmt::format("{} '{}'", extra.starts_with('-') ? "unknown option" : "unexpected argument", extra));
}

std::string Parser::help(std::string_view before, std::string_view after) const {
    std::string options = app_->help();
    for (size_t at = 0; (at = options.find("\n\n\n")) != std::string::npos;) options.erase(at, 1);
    options.erase(options.find_last_not_of('\n') + 1);
    options.erase(0, options.find_first_not_of(" \n"));
    return fmt::format("{}\n{}\n\n{}", before, options, after);
}

bool Parser::has_other_than(const Arguments& names) const {
    return std::ranges::any_of(app_->get_options(), [&](const CLI::Option* option) {
        return option->count() > 0 && std::ranges::count(names, option->get_name()) == 0;
    });
}

void Parser::require(const std::string& name, std::string_view meaning) const {
    if (app_->count(name) == 0) refuse(fmt::format("{} is missing: give {}", name, meaning));
}

void Parser::refuse(std::string_view problem) const {
    throw InputError(fmt::format("{}. See {} --help.", problem, name_));
}

size_t parse_choice(std::string_view option, const std::string& text,
                    const std::vector<std::string_view>& names) {
    const auto found = std::ranges::find(names, text);
    if (found != names.end()) return found - names.begin();
    throw InputError(fmt::format("unknown {} '{}'. Use one of: {}.", option, text, fmt::join(names, ", ")));
}

std::string option_parser_version() {
    return CLI11_VERSION;
}

}  // namespace knn::cli
