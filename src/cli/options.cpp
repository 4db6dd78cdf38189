#include "cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <sstream>

#include "cli/config_text.hpp"
#include "cli/help.hpp"
#include "cli/values.hpp"
#include "core/error.hpp"

namespace knn::cli {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::array<std::string_view, 6> command_names{"devices", "inspect", "generate",
                                                        "verify",  "predict", "export"};
constexpr int most_threads = 4096;

class ConfigFormat final : public CLI::ConfigTOML {
public:
    ConfigFormat(const CLI::App& app, const CLI::Option& file) : app_(app), file_(file) { comment('\0'); }

    std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
        // Not by the option's own policy, which in CLI11 2.7 also refuses an absent --config.
        if (file_.count() > 1) throw CLI::ArgumentMismatch::AtMost("--config", 1, file_.count());
        const std::string& name = file_.results().back();
        std::istringstream tidy(tidy_config(input, name));
        std::vector<CLI::ConfigItem> settings = CLI::ConfigTOML::from_config(tidy);
        for (const CLI::ConfigItem& item : settings) {
            const std::string key = item.fullname();
            const CLI::Option* option = app_.get_option_no_throw((key.size() == 1 ? "-" : "--") + key);
            if (option == nullptr || !option->get_configurable()) {
                throw InputError(fmt::format(
                    "{} has the unknown key '{}'. Keys are the options of knn_mpi --help without their "
                    "leading dashes, such as k, output and chunk-rows.",
                    name, key));
            }
        }
        return settings;
    }

private:
    const CLI::App& app_;
    const CLI::Option& file_;
};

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

/// One command's options. Values are converted here and not by CLI11, which reads 010 as eight.
class Parser {
public:
    Parser(std::string name, HelpText help) : name_(std::move(name)), help_(help) {
        app_.formatter(std::make_shared<OptionList>());
        app_.allow_extras();
        group("Options");
        app_.set_help_flag("-h,--help", "show this text");
    }

    /// The heading under which the next options are listed.
    void group(const std::string& heading) { app_.option_defaults()->group(heading); }

    CLI::Option* flag(const std::string& names, bool& target, const std::string& description) {
        return app_.add_flag(names, target, description);
    }

    CLI::Option* value(const std::string& names, const std::string& placeholder,
                       const std::string& description, const std::function<void(const std::string&)>& store) {
        return app_.add_option_function<std::string>(names, store, description)->type_name(placeholder);
    }

    CLI::Option* list(const std::string& names, const std::string& placeholder,
                      const std::string& description, const std::function<void(const Arguments&)>& store) {
        return app_.add_option_function<Arguments>(names, store, description)->type_name(placeholder);
    }

    /// One word with commas on the command line. An array in --config arrives as such a word.
    void joined(const std::string& name, const std::string& placeholder, const std::string& description,
                const std::function<void(const std::string&)>& store) {
        list(name, placeholder, description, [store](const Arguments& parts) {
            store(fmt::format("{}", fmt::join(parts, ",")));
        })->allow_extra_args(false);
    }

    void sources(const std::string& name, Arguments& target, const std::string& description) {
        list(name, "SOURCE...", description, [&target](const Arguments& values) { target = values; });
    }

    void path(const std::string& names, const std::string& placeholder, std::string& target,
              const std::string& description) {
        value(names, placeholder, description, [&target, names](const std::string& text) {
            if (text.empty() || text.starts_with("--")) {
                throw InputError(fmt::format("{} takes a path, not '{}'.", names, text));
            }
            target = text;
        });
    }

    template <class Target>
    void integer(const std::string& name, Target& target, IntegerRange range,
                 const std::string& description) {
        value(name, "N", description,
              [&target, name, range](const std::string& text) { target = parse_integer(name, text, range); });
    }

    void size(const std::string& name, std::optional<int64_t>& target, const std::string& description) {
        value(name, "SIZE", description,
              [&target, name](const std::string& text) { target = parse_size(name, text); });
    }

    void range(const std::string& name, std::optional<RowRange>& target, const std::string& description) {
        value(name, "A:B", description,
              [&target, name](const std::string& text) { target = parse_range(name, text); });
    }

    void config(std::string& target) {
        CLI::Option* file =
            app_.set_config("--config", "", "take options from a TOML file; the command line wins");
        file->type_name("FILE");
        file->each([&target](const std::string& text) { target = text; });
        app_.config_formatter(std::make_shared<ConfigFormat>(app_, *file));
    }

    /// False if the arguments ask for help().
    bool parse(Arguments arguments) {
        std::ranges::reverse(arguments);
        try {
            app_.parse(arguments);
        } catch (const CLI::CallForHelp&) {
            return false;
        } catch (const CLI::ArgumentMismatch& error) {
            const std::string_view text = error.what();
            refuse(fmt::format("{} {}", text.substr(0, text.find(':')),
                               text.ends_with("missing") ? "needs a value" : "takes one value, once"));
        } catch (const CLI::FileError& error) {
            refuse(fmt::format("--config {}", error.what()));
        } catch (const CLI::ParseError& error) {
            refuse(error.what());
        }
        Arguments extras = app_.remaining();
        std::erase(extras, "--");
        if (extras.empty()) return true;
        const std::string& extra = extras.front();
        if (name_ == "knn_mpi" && std::ranges::count(command_names, extra) > 0) {
            refuse(fmt::format("a command comes before its options, as in 'knn_mpi {} ...'", extra));
        }
        refuse(
            fmt::format("{} '{}'", extra.starts_with('-') ? "unknown option" : "unexpected argument", extra));
    }

    [[nodiscard]] Invocation help() const {
        std::string options = app_.help();
        for (size_t at = 0; (at = options.find("\n\n\n")) != std::string::npos;) options.erase(at, 1);
        options.erase(options.find_last_not_of('\n') + 1);
        options.erase(0, options.find_first_not_of(" \n"));
        return {HelpCommand{fmt::format("{}\n{}\n\n{}", help_.before, options, help_.after)}};
    }

    [[nodiscard]] bool given(const std::string& name) const { return app_.count(name) > 0; }

    void require(const std::string& name, std::string_view meaning) const {
        if (!given(name)) refuse(fmt::format("{} is missing: give {}", name, meaning));
    }

    [[noreturn]] void refuse(std::string_view problem) const {
        throw InputError(fmt::format("{}. See {} --help.", problem, name_));
    }

private:
    std::string name_;
    HelpText help_;
    CLI::App app_;
};

void add_threads(Parser& parser, std::optional<int>& threads) {
    parser.integer("--threads", threads, {1, most_threads}, "per rank (default: its share of the cores)");
}

void add_quiet(Parser& parser, bool& quiet) {
    parser.flag("--quiet", quiet, "print errors only");
}

void add_result(Parser& parser, std::string& result) {
    parser.path("RESULT", "", result, "a file that a search wrote");
}

/// `lists` are the command's options that would take a RESULT after them for one more source.
void require_result(const Parser& parser, std::string_view lists = "any --train or --query") {
    parser.require("RESULT", fmt::format("the file that a search wrote, before {}", lists));
}

void add_moved_inputs(Parser& parser, Arguments& train, Arguments& query) {
    parser.sources("--train", train, "the training rows, if they have moved");
    parser.sources("--query", query, "the queries, if they have moved");
}

void add_placement(Parser& parser, SiteOptions& options) {
    parser.group("Resources, which never change the result");
    parser.value("--backend", "NAME", "auto (default: a GPU, else the CPU),\ncuda, opencl or cpu",
                 [&options](const std::string& name) { options.backend = parse_backend(name); });
    parser
        .list(
            "--device", "I[,I...]", "GPUs for a node's ranks, in turn (default: all)",
            [&options](const Arguments& numbers) {
                options.devices.clear();
                for (const std::string& number : numbers) {
                    options.devices.push_back(static_cast<int>(parse_integer("--device", number, {0, 4095})));
                }
            })
        ->delimiter(',');
    add_threads(parser, options.threads);
    parser.size("--memory", options.memory_bytes, "budget per rank, such as 512M or 8G");
    parser.size("--device-memory", options.device_memory_bytes, "the same for the GPU");
}

/// The position of `text` among `names`.
size_t parse_choice(std::string_view option, const std::string& text,
                    std::initializer_list<std::string_view> names) {
    const auto* const found = std::ranges::find(names, text);
    if (found != names.end()) return found - names.begin();
    throw InputError(fmt::format("unknown {} '{}'. Use one of: {}.", option, text,
                                 fmt::join(names.begin(), names.end(), ", ")));
}

void add_header(Parser& parser, std::optional<bool>& header) {
    parser.value("--header", "yes|no", "whether a text table starts with headings",
                 [&header](const std::string& text) {
                     header = parse_choice("--header", text, {"yes", "no"}) == 0;
                 });
}

void add_table_shape(Parser& parser, ReadOptions& options) {
    parser.joined("--columns", "A:B|NAME,...",
                  "use only these: a range, or fields, headings\nor a group's datasets",
                  [&options](const std::string& text) { options.columns = parse_columns(text); });
    add_header(parser, options.header);
    parser.flag("--transposed", options.transposed, "the sources hold one point a column");
}

std::optional<Split> parse_split(const std::string& name) {
    for (const Split split : {Split::train, Split::queries}) {
        if (name == split_name(split)) return split;
    }
    if (name == "auto") return std::nullopt;
    throw InputError(fmt::format("--split takes auto, train or queries, not '{}'.", name));
}

Invocation parse_search(const Arguments& arguments) {
    SearchCommand command;
    bool quiet = false;
    bool version = false;
    Parser parser("knn_mpi", search_help);
    parser.flag("--version", version, "show the version, back ends and libraries")->configurable(false);
    parser.config(command.config);

    parser.group("The question");
    parser.sources("--train", command.train, "the rows to search");
    parser.sources("--query", command.query, "the queries (default: the training rows)");
    parser.integer("-k", command.k, {}, "neighbours for each query");
    parser.value("--metric", "NAME",
                 "euclidean (default), sqeuclidean, cosine,\ninner-product, manhattan, chebyshev or hamming",
                 [&](const std::string& name) { command.metric = parse_metric(name); });
    parser.joined(
        "--box", "L[,L...]",
        "make the two Euclidean metrics periodic: one length,\nor one a column; 0 leaves a column open",
        [&](const std::string& text) { command.box = parse_lengths("--box", text); });
    parser.flag("--include-self", command.include_self, "without --query, let a row be its own neighbour");
    parser.range("--train-rows", command.train_rows, "search only rows A to B-1, keeping their numbers");
    parser.range("--query-rows", command.query_rows, "answer only queries A to B-1");

    parser.group("Reading, of both sides");
    add_table_shape(parser, command.read_options);
    parser.flag("--allow-unwritten", command.read_options.allow_unwritten,
                "read unwritten parts as the dataset's fill value");

    parser.group("Output");
    parser.path("-o,--output", "OUT.h5", command.output, "the result, with /neighbors and /distances");
    parser.flag("--overwrite", command.overwrite, "replace an existing result");
    parser.flag("--resume", command.resume, "continue from the checkpoint, if there is one");
    parser.value("--checkpoint-seconds", "S", "between checkpoints (default: 600)",
                 [&](const std::string& text) {
                     command.checkpoint_seconds = parse_seconds("--checkpoint-seconds", text);
                 });
    parser.path("--report", "FILE.json", command.report, "also write timings and counts");
    parser.flag("--dry-run", command.dry_run, "print the plan, and stop");
    add_quiet(parser, quiet);

    add_placement(parser, command.placement);
    parser.value("--split", "WHAT", "auto (default), train or queries: what is divided\namong the ranks",
                 [&](const std::string& name) { command.overrides.split = parse_split(name); });
    parser.integer("--chunk-rows", command.overrides.chunk_rows, {}, "training rows streamed at once");
    parser.integer("--batch-rows", command.overrides.batch_rows, {}, "queries held at once");

    if (!parser.parse(arguments)) return parser.help();
    if (version) return {VersionCommand{}};
    // CLI11 would take a second --box for more lengths of the first.
    const auto is_box = [](const std::string& word) { return word == "--box" || word.starts_with("--box="); };
    if (std::ranges::count_if(arguments, is_box) > 1) parser.refuse("--box takes one value, once");

    // A job that lost its --train must fail, and not pass as a self-check. The options about checkpoints are
    // left out, because a batch script adds them to whatever it is given.
    constexpr std::array search_only{
        "--train",           "--query",      "-k",           "--metric",     "--include-self",
        "--allow-unwritten", "--output",     "--overwrite",  "--report",     "--dry-run",
        "--chunk-rows",      "--batch-rows", "--train-rows", "--query-rows", "--columns",
        "--header",          "--transposed", "--box",        "--split"};
    if (std::ranges::none_of(search_only, [&](const char* name) { return parser.given(name); })) {
        return {SelfCheckCommand{command.placement}, quiet};
    }
    parser.require("--train", "the rows to search");
    parser.require("-k", "the number of neighbours for each query");
    parser.require("-o", "the file for the result");
    return {command, quiet};
}

Invocation parse_devices(const Arguments& arguments) {
    DevicesCommand command;
    Parser parser("knn_mpi devices", devices_help);
    add_placement(parser, command.placement);
    if (!parser.parse(arguments)) return parser.help();
    return {command};
}

Invocation parse_inspect(const Arguments& arguments) {
    InspectCommand command;
    Parser parser("knn_mpi inspect", inspect_help);
    parser.list("SOURCE", "...", "PATH[:DATASET], as for --train",
                [&](const Arguments& values) { command.sources = values; });
    add_table_shape(parser, command.read_options);
    if (!parser.parse(arguments)) return parser.help();
    parser.require("SOURCE", "a file or a quoted glob");
    return {command};
}

ElementType parse_type(const std::string& name) {
    std::vector<std::string_view> names;
    for (const ElementType type :
         {ElementType::float16, ElementType::float32, ElementType::float64, ElementType::int8,
          ElementType::uint8, ElementType::int16, ElementType::uint16}) {
        if (element_name(type) == name) return type;
        names.push_back(element_name(type));
    }
    throw InputError(fmt::format("unknown --type '{}'. Use one of: {}.", name, fmt::join(names, ", ")));
}

Distribution parse_distribution(const std::string& name) {
    if (name == "clustered") return Distribution::clustered;
    if (name == "uniform") return Distribution::uniform;
    throw InputError(fmt::format("unknown --distribution '{}'. Use clustered or uniform.", name));
}

Invocation parse_generate(const Arguments& arguments) {
    GenerateCommand command;
    Recipe& recipe = command.recipe;
    bool quiet = false;
    Parser parser("knn_mpi generate", generate_help);
    parser.path("-o,--output", "FOLDER", command.folder, "made if need be");
    parser.integer("--rows", command.rows, {}, "training rows, over all shards");
    parser.integer("--columns", recipe.columns, {1, max_columns}, "values in a row");
    parser.integer("--queries", command.queries, {.least = 0}, "rows of query.h5 (default: no such file)");
    parser.integer("--shards", command.shards, {1, 1'000'000}, "files of training rows (default: 1)");
    parser.value("--type", "NAME", "float16, float32 (default), float64,\nint8, uint8, int16 or uint16",
                 [&](const std::string& name) { recipe.type = parse_type(name); });
    parser.value("--distribution", "NAME", "clustered (default) or uniform",
                 [&](const std::string& name) { recipe.distribution = parse_distribution(name); });
    parser.integer("--clusters", recipe.clusters, {}, "for clustered data (default: 100)");
    parser.integer("--seed", recipe.seed, {.least = 0}, "another seed gives other rows (default: 0)");
    add_threads(parser, command.threads);
    parser.flag("--overwrite", command.overwrite, "replace existing shards");
    add_quiet(parser, quiet);
    if (!parser.parse(arguments)) return parser.help();
    parser.require("--rows", "the number of training rows");
    parser.require("--columns", "the number of values in a row");
    parser.require("-o", "the folder for the shards");
    return {command, quiet};
}

Invocation parse_verify(const Arguments& arguments) {
    VerifyCommand command;
    bool quiet = false;
    Parser parser("knn_mpi verify", verify_help);
    add_result(parser, command.result);
    parser.integer("--sample", command.sample, {}, "the most queries to check (default: 100)");
    add_moved_inputs(parser, command.train, command.query);
    add_threads(parser, command.threads);
    add_quiet(parser, quiet);
    if (!parser.parse(arguments)) return parser.help();
    require_result(parser);
    return {command, quiet};
}

Invocation parse_predict(const Arguments& arguments) {
    PredictCommand command;
    bool quiet = false;
    Parser parser("knn_mpi predict", predict_help);
    add_result(parser, command.result);
    parser.sources("--labels", command.labels, "each training row's class: integers or text");
    parser.sources("--targets", command.targets, "each training row's numbers, to average");
    add_header(parser, command.header);
    parser.integer("-k", command.k, {}, "neighbours to use (default: all in the result)");
    parser.value("--weights", "NAME", "uniform (default) or distance", [&](const std::string& name) {
        command.weights = static_cast<Weights>(parse_choice("--weights", name, {"uniform", "distance"}));
    });
    parser.path("-o,--output", "OUT.h5", command.output, "the file for /predictions");
    parser.flag("--overwrite", command.overwrite, "replace an existing file");
    add_threads(parser, command.threads);
    add_quiet(parser, quiet);
    if (!parser.parse(arguments)) return parser.help();
    require_result(parser, "--labels or --targets");
    if (command.labels.empty() == command.targets.empty()) {
        parser.refuse("give either --labels, to classify, or --targets, to regress");
    }
    parser.require("-o", "the file for the predictions");
    return {command, quiet};
}

Invocation parse_export(const Arguments& arguments) {
    ExportCommand command;
    bool quiet = false;
    Parser parser("knn_mpi export", export_help);
    add_result(parser, command.result);
    parser.value("--format", "NAME", "ann-benchmarks, big-ann, ivecs or anndata",
                 [&](const std::string& name) {
                     command.format = static_cast<ExportFormat>(
                         parse_choice("--format", name, {"ann-benchmarks", "big-ann", "ivecs", "anndata"}));
                 });
    parser.path("-o,--output", "OUT", command.output, "the file to write");
    parser.flag("--overwrite", command.overwrite, "replace an existing file");
    add_moved_inputs(parser, command.train, command.query);
    add_threads(parser, command.threads);
    add_quiet(parser, quiet);
    if (!parser.parse(arguments)) return parser.help();
    require_result(parser);
    parser.require("--format", "ann-benchmarks, big-ann, ivecs or anndata");
    parser.require("-o", "the file to write");
    return {command, quiet};
}

}  // namespace

Question SearchCommand::question(int64_t columns) const {
    return {metric, k, query.empty() && !include_self, box_of(box, columns)};
}

Invocation parse_command_line(const std::vector<std::string>& arguments) {
    // Only the first word can be a command, so that a source may have any name.
    if (arguments.empty() || arguments.front().starts_with('-')) return parse_search(arguments);
    const std::string& name = arguments.front();
    const Arguments rest(arguments.begin() + 1, arguments.end());
    if (name == "devices") return parse_devices(rest);
    if (name == "inspect") return parse_inspect(rest);
    if (name == "generate") return parse_generate(rest);
    if (name == "verify") return parse_verify(rest);
    if (name == "predict") return parse_predict(rest);
    if (name == "export") return parse_export(rest);
    throw InputError(
        fmt::format("unknown command '{}'. Use one of {}; or search with --train SOURCE -k K -o OUT.h5. See "
                    "knn_mpi --help.",
                    name, fmt::join(command_names, ", ")));
}

std::string option_parser_version() {
    return CLI11_VERSION;
}

}  // namespace knn::cli
