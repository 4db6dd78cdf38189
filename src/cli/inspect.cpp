#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/values.hpp"
#include "storage/input/listing.hpp"
#include "storage/shard/columns.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view inspect_usage =
    R"(Shows the shards that sources name, with their row numbers, types and compression.

Usage: knn_mpi inspect SOURCE...
)";

constexpr std::string_view inspect_examples = R"(Examples:
  knn_mpi inspect data.h5
  knn_mpi inspect 'part.*.h5:embedding'
)";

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
    std::string text;  ///< empty if there is no choice
    bool has_matrix = true;
};

Choices choices_in(const std::vector<std::string>& sources) {
    const std::vector<ShardName> names = expand_sources(sources);
    const auto open = std::ranges::find_if(names, [](const ShardName& name) { return name.dataset.empty(); });
    if (open == names.end()) return {};
    const std::vector<Candidate> candidates = list_candidates(open->path);
    if (candidates.empty()) return {};
    const bool has_matrix = candidates.front().kind == Candidate::Kind::matrix;
    if (has_matrix && candidates.size() == 1) return {};
    return {candidate_lines(open->path, candidates), has_matrix};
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

void run(const Context& context, const InspectCommand& command) {
    ReadOptions options = command.read_options;
    options.allow_unwritten = true;
    std::string other_datasets;
    const auto list = [&]() -> std::vector<ShardName> {
        const Choices choices = choices_in(command.sources);
        other_datasets = choices.text;
        if (!choices.has_matrix && options.columns.all()) return {};
        try {
            return list_shards(command.sources, Side::train, options.columns);
        } catch (const AmbiguousDataset& error) {
            if (other_datasets.empty()) other_datasets = error.what();
            return {};  // Showing the choices is this command's answer.
        }
    };
    const std::vector<Shard> shards = probe_together(context.world, list, options);

    on_root(context.world, [&] {
        if (!other_datasets.empty()) context.console.print(other_datasets + (shards.empty() ? "" : "\n\n"));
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
