#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/question_text.hpp"
#include "cli/values.hpp"
#include "storage/input/formats.hpp"
#include "storage/input/listing.hpp"
#include "storage/result/result_reader.hpp"
#include "storage/shard/columns.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view inspect_usage =
    R"(Shows the shards that sources name, with their row numbers, types and compression;
the datasets or columns that there are to choose from; or what a result holds.

Usage: knn_mpi inspect SOURCE...
)";

constexpr std::string_view inspect_examples = R"(Examples:
  knn_mpi inspect data.h5
  knn_mpi inspect 'part.*.h5:embedding'
)";

constexpr size_t most_columns_shown = 1000;

struct InspectCommand {
    Arguments sources;
    ReadOptions read_options;
};

std::string shard_lines(const std::vector<Shard>& shards) {
    std::vector<std::vector<std::string>> rows{
        {"first row", "rows", "columns", "type", "layout", "compression", "shard"}};
    int64_t first_row = 0;
    for (const Shard& shard : shards) {
        rows.push_back({format_count(first_row), format_count(shard.rows), format_count(shard.columns),
                        shard.stored_type, shard.layout, shard.compression, shard.name.text()});
        first_row += shard.rows;
    }
    return format_table(rows, ">>><<<<");
}

std::string candidate_lines(const std::string& path, const std::vector<Candidate>& candidates) {
    std::vector<std::vector<std::string>> rows{{"rows", "columns", "type", "dataset", "names for --columns"}};
    for (const Candidate& candidate : candidates) {
        rows.push_back({format_count(candidate.rows), format_count(candidate.columns), candidate.stored_type,
                        candidate.dataset, candidate.names.empty() ? "" : list_names(candidate.names)});
    }
    return fmt::format("{} has {} that can be searched. Choose one with PATH:DATASET.\n{}", path,
                       count_of(std::ssize(candidates), "dataset"), format_table(rows, ">><<<"));
}

/// What there is to choose from in the first shard that was given without a dataset.
struct Choices {
    std::string text;         ///< empty if there is no choice
    bool has_default = true;  ///< or may have
};

Choices columns_in(const ShardName& name, const ReadOptions& options) {
    const std::vector<ColumnNote> notes = format_of(name.path).columns(name, options);
    if (notes.empty()) return {};
    std::vector<std::vector<std::string>> rows{{"values", "type", "column"}};
    for (const ColumnNote& note : std::span(notes).first(std::min(notes.size(), most_columns_shown)))
        rows.push_back({format_count(note.width), note.type, note.name});
    if (notes.size() > most_columns_shown) rows.push_back({"", "", "..."});
    return {fmt::format("{} has {}. Choose among them with PATH:NAME,NAME.\n{}", name.path,
                        count_of(std::ssize(notes), "column"), format_table(rows, "><<")),
            std::ranges::any_of(notes, &ColumnNote::is_default)};
}

Choices choices_in(const std::vector<ShardName>& names, const ReadOptions& options) {
    const auto open = std::ranges::find_if(names, [](const ShardName& name) { return name.dataset.empty(); });
    if (open == names.end()) return {};
    if (format_of(open->path).columns) return columns_in(*open, options);
    const std::vector<Candidate> candidates = list_candidates(open->path);
    if (candidates.empty()) return {};
    const Candidate::Kind kind = candidates.front().kind;
    if (kind == Candidate::Kind::matrix && candidates.size() == 1) return {};
    return {candidate_lines(open->path, candidates),
            kind == Candidate::Kind::matrix || kind == Candidate::Kind::sparse};
}

void print_summary(const Console& console, const Catalogue& catalogue) {
    const double bytes = static_cast<double>(catalogue.rows()) *
                         static_cast<double>(catalogue.columns() * element_bytes(catalogue.type()));
    console.print(fmt::format(
        "\n{} x {} in {}: {} as {}", count_of(catalogue.rows(), "row"),
        count_of(catalogue.columns(), "column"), count_of(std::ssize(catalogue.shards()), "shard"),
        format_bytes(static_cast<int64_t>(std::min(bytes, 0x1p62))), element_name(catalogue.type())));
    console.warn(catalogue.warnings());
    for (const Shard& shard : catalogue.shards()) {
        if (!shard.unwritten) continue;
        console.warn(
            {fmt::format("{} is wholly or partly unwritten. A search refuses it without --allow-unwritten.",
                         shard.name.text())});
    }
}

std::string describe_side(const ShardTable& table, const ColumnChoice& columns, RowRange used) {
    const std::string many =
        table.files.size() > 1 ? count_of(std::ssize(table.files), "shard") + ", starting with " : "";
    return fmt::format(
        "{} in {}{}{}{}", count_of(table.total_rows(), "row"), many, table.files.front(),
        columns.all() ? "" : "; columns " + columns.text(),
        used.size() == table.total_rows() ? "" : fmt::format("; only rows {}:{}", used.begin, used.end));
}

/// Empty unless the sources are just a result.
std::string result_lines(const Arguments& sources) {
    if (sources.size() != 1 || !is_result(sources.front())) return "";
    const ResultHeader header = ResultReader(sources.front()).header();
    const std::string queries = describe_side(header.query.value_or(header.train),
                                              header.options_of(Side::query).columns, header.query_range());
    return fmt::format(
        "{} is a result of knn_mpi {}, in format {}.\nTrain:    {}\nQueries:  {}\nWanted:   {}\n{}Holds:    "
        "{}",
        sources.front(), header.knn_mpi_version, header.format_version(),
        describe_side(header.train, header.read_options.columns, header.train_range()),
        header.has_own_queries() ? queries : "the training rows", describe_question(header),
        header.goal.skip_invalid ? "Skipped:  " + describe_skipped(header) + '\n' : "",
        describe_arrays(header));
}

void run(const Context& context, const InspectCommand& command) {
    ReadOptions options = command.read_options;
    options.allow_unwritten = true;
    Choices choices;
    const auto list = [&]() -> std::vector<ShardName> {
        choices.text = result_lines(command.sources);
        if (!choices.text.empty()) return {};
        choices = choices_in(expand_sources(command.sources), options);
        if (!choices.has_default && options.columns.all()) return {};
        try {
            return list_shards(command.sources, Side::train, options.columns);
        } catch (const AmbiguousDataset& error) {
            if (choices.text.empty()) choices.text = error.what();
            return {};  // Showing the choices is this command's answer.
        }
    };
    std::vector<Shard> shards;
    try {
        shards = probe_together(context.world, list, options);
    } catch (const AgreedError& refusal) {
        // Text is the one format whose missing values are met this early.
        options.missing_is_nan = true;
        shards = probe_together(context.world, list, options);
        context.console.warn({refusal.what()});
    }

    on_root(context.world, [&] {
        if (!choices.text.empty()) context.console.print(choices.text + (shards.empty() ? "" : "\n\n"));
        if (shards.empty()) return;
        // The lines come first, since they show why shards that are refused do not fit together.
        context.console.print(shard_lines(shards));
        const Catalogue catalogue(shards, options);
        check_distinct(catalogue);
        check_columns(catalogue, catalogue);
        print_summary(context.console, catalogue);
        context.console.warn(find_omissions(catalogue, command.sources));
    });
}

}  // namespace

Invocation parse_inspect(Parser& parser) {
    InspectCommand command;
    parser.sources("SOURCE", command.sources, "PATH[:DATASET], as for --train", "...");
    add_table_shape(parser, command.read_options);
    if (!parser.parse()) return answer(parser.help(inspect_usage, inspect_examples));
    parser.require("SOURCE", "a file or a quoted glob");
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
