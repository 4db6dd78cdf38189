#include "cli/options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace knn::cli {
namespace {

void add_size(Parser& parser, const std::string& name, std::optional<int64_t>& target,
              const std::string& description) {
    parser.value(name, "SIZE", description,
                 [&target, name](const std::string& text) { target = parse_size(name, text); });
}

std::optional<Split> parse_split(const std::string& name) {
    for (const Split split : {Split::train, Split::queries}) {
        if (name == split_name(split)) return split;
    }
    if (name == "auto") return std::nullopt;
    throw InputError(fmt::format("--split takes auto, train or queries, not '{}'.", name));
}

/// CLI11 would take a second one for more lengths of the first.
void refuse_repeat(const Parser& parser, const std::string& name) {
    const auto is_it = [&](const std::string& word) { return word == name || word.starts_with(name + '='); };
    if (std::ranges::count_if(parser.arguments(), is_it) > 1) parser.refuse(name + " takes one value, once");
}

void check_groups(const Parser& parser, const JobOptions& job) {
    if (job.question.grouping != Grouping::any) {
        parser.require("--train-groups", "each training row's label, which --group compares");
        if (!job.query.empty())
            parser.require("--query-groups", "each query's label, which --group compares");
    } else if (!job.train_groups.empty() || !job.query_groups.empty()) {
        parser.require("--group", "same or other, to say how the groups are used");
    }
    if (job.query.empty() && !job.query_groups.empty())
        parser.refuse(
            "without --query, the queries have the labels of --train-groups. Leave out --query-groups");
}

}  // namespace

void add_train(Parser& parser, JobOptions& job) {
    parser.group("The question");
    parser.sources("--train", job.train, "the rows to search");
}

void add_radius(Parser& parser, JobOptions& job, const std::string& placeholder,
                const std::string& description) {
    parser.joined("--radius", placeholder, description, [&](const std::string& text) {
        refuse_repeat(parser, "--radius");
        job.radius_text = text;
    });
}

void add_metric_and_box(Parser& parser, JobOptions& job) {
    parser.value("--metric", "NAME",
                 "euclidean (default), sqeuclidean, cosine, correlation,\n"
                 "inner-product, manhattan, chebyshev, hamming, or\n"
                 "great-circle, where R may end in deg, arcmin or arcsec",
                 [&](const std::string& name) { job.question.metric = parse_metric(name); });
    parser.joined("--box", "L[,L...]|auto",
                  "make the two Euclidean metrics periodic: one length,\n"
                  "or one a column, where 0 leaves it open; auto takes\na snapshot's Header/BoxSize",
                  [&](const std::string& text) {
                      refuse_repeat(parser, "--box");
                      job.is_box_auto = text == "auto";
                      if (!job.is_box_auto) job.question.box = parse_lengths("--box", text);
                  });
}

void add_eligibility(Parser& parser, JobOptions& job) {
    parser.value("--group", "same|other", "neighbours must have the query's label, or another",
                 [&](const std::string& name) {
                     const bool is_same = parse_choice("--group", name, {"same", "other"}) == 0;
                     job.question.grouping = is_same ? Grouping::same : Grouping::other;
                 });
    parser.sources("--train-groups", job.train_groups, "each training row's label: integers or text");
    parser.flag(
        "--skip-invalid", job.goal.skip_invalid,
        "leave out rows with NaN, infinity, a missing value,\nor no direction where the metric needs one");
    parser.value("--train-rows", "A:B", "search only rows A to B-1, keeping their numbers",
                 [&](const std::string& text) { job.train_rows = parse_range("--train-rows", text); });
}

void finish_question(const Parser& parser, JobOptions& job) {
    check_groups(parser, job);
    check_ids_are_used(parser, job.ids, table_format_of(job.output).has_value());
    job.ids.header = job.read_options.header;
    if (job.query.empty() && job.query_columns)
        parser.refuse("without --query, the queries are the training rows. Leave out --query-columns");
    job.read_options.missing_is_nan = job.goal.skip_invalid;
    if (!job.radius_text) return;
    const std::vector<double> radii = parse_radii(*job.radius_text, job.question.metric);
    if (job.goal.aim == Aim::counts) {
        job.goal.radii = radii;
    } else if (radii.size() > 1) {
        parser.refuse("--radius takes one value, except in a search with --count");
    }
    job.question.radius = radii.back();
}

void add_reading(Parser& parser, JobOptions& job, bool has_queries) {
    parser.group("Reading, of every table");
    add_table_shape(parser, job.read_options);
    add_columns(parser, "--train-columns", job.train_columns, "--columns for the training rows alone");
    if (has_queries)
        add_columns(parser, "--query-columns", job.query_columns, "--columns for the queries alone");
    parser.flag("--allow-unwritten", job.read_options.allow_unwritten,
                "search a table that is, or looks, partly unwritten");
}

void add_output_and_stopping(Parser& parser, JobOptions& job, bool has_queries,
                             const std::string& description) {
    parser.group("Output");
    parser.path("-o,--output", "OUT", job.output, description);
    add_train_ids(parser, job.ids);
    if (has_queries) add_query_ids(parser, job.ids);
    parser.flag("--overwrite", job.overwrite, "replace an existing result");
    parser.flag("--resume", job.resume, "continue from the checkpoint, if there is one");
    parser.value("--checkpoint-seconds", "S", "between checkpoints (default: 600)", [&](const auto& text) {
        job.checkpoint_seconds = parse_seconds("--checkpoint-seconds", text);
    });
    parser.path("--report", "FILE.json", job.report, "also write timings and counts");
    parser.flag("--dry-run", job.dry_run, "print the plan, and stop");
    parser.quiet();
}

void add_resources(Parser& parser, JobOptions& job) {
    add_placement(parser, job.placement);
    parser.value("--split", "WHAT", "auto (default), train or queries: what is divided\namong the ranks",
                 [&](const std::string& name) { job.overrides.split = parse_split(name); });
    parser.integer("--chunk-rows", job.overrides.chunk_rows, {}, "training rows streamed at once");
    parser.integer("--batch-rows", job.overrides.batch_rows, {}, "queries held at once");
    parser.value("--scratch", "FOLDER",
                 "for few-column work that exceeds --memory\n(default: the output's folder)",
                 [&](const std::string& folder) { job.scratch = folder; });
}

void add_placement(Parser& parser, SiteOptions& options) {
    parser.group("Resources, which never change the result");
    parser.value("--backend", "NAME", "auto (default: a GPU, else the CPU),\ncuda, opencl or cpu",
                 [&](const std::string& name) { options.backend = parse_backend(name); });
    parser.each("--device", "I[,I...]", "GPUs for a node's ranks, in turn (default: all)",
                [&](const auto& text) {
                    options.devices.push_back(static_cast<int>(parse_integer("--device", text, {0, 4095})));
                });
    add_threads(parser, options.threads);
    add_size(parser, "--memory", options.memory_bytes, "budget per rank, such as 512M or 8G");
    add_size(parser, "--device-memory", options.device_memory_bytes, "the same for the GPU");
}

void add_threads(Parser& parser, std::optional<int>& threads) {
    parser.integer("--threads", threads, {1, 4096}, "per rank (default: its share of the cores)");
}

void add_table_shape(Parser& parser, ReadOptions& options) {
    parser.joined("--columns", "A:B|NAME,...",
                  "use only these: a range, or fields, headings\nor a group's datasets",
                  [&](const std::string& text) { options.columns = parse_columns(text); });
    add_header(parser, options.header);
    parser.flag("--transposed", options.transposed, "the sources hold one point a column");
}

void add_columns(Parser& parser, const std::string& name, std::optional<ColumnChoice>& columns,
                 const std::string& description) {
    parser.joined(name, "A:B|NAME,...", description,
                  [&](const std::string& text) { columns = parse_columns(text); });
}

void add_train_ids(Parser& parser, IdSources& ids) {
    parser.sources("--train-ids", ids.train, "what a table calls each training row: integers or text");
}

void add_query_ids(Parser& parser, IdSources& ids) {
    parser.sources("--query-ids", ids.query, "what a table calls each query");
}

void check_ids_are_used(const Parser& parser, const IdSources& ids, bool are_used) {
    if (ids.empty() || are_used) return;
    parser.refuse(
        "ids go into a table, and this output has row numbers. Name it X.csv or X.parquet, or leave out the "
        "ids");
}

void add_header(Parser& parser, std::optional<bool>& header) {
    parser.value("--header", "yes|no", "whether a text table starts with headings", [&](const auto& text) {
        header = parse_choice("--header", text, {"yes", "no"}) == 0;
    });
}

void add_result(Parser& parser, std::string& result) {
    parser.path("RESULT", "", result, "a file that a search wrote");
}

void require_result(const Parser& parser, const std::string& lists) {
    parser.require("RESULT", "the file that a search wrote, before " + lists);
}

void add_moved_inputs(Parser& parser, Arguments& train, Arguments& query) {
    parser.sources("--train", train, "the training rows, if they have moved");
    parser.sources("--query", query, "the queries, if they have moved");
}

}  // namespace knn::cli
