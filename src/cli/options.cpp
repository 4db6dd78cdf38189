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

}  // namespace

void add_inputs(Parser& parser, JobOptions& job) {
    parser.group("The question");
    parser.sources("--train", job.train, "the rows to search");
    parser.sources("--query", job.query, "the queries (default: the training rows)");
}

void add_metric_and_box(Parser& parser, JobOptions& job) {
    parser.value("--metric", "NAME",
                 "euclidean (default), sqeuclidean, cosine,\ninner-product, manhattan, chebyshev or hamming",
                 [&](const std::string& name) { job.metric = parse_metric(name); });
    const auto store_box = [&](const std::string& text) {
        job.box = parse_lengths("--box", text);
        // CLI11 would take a second --box for more lengths of the first.
        const auto is_box = [](const auto& word) { return word == "--box" || word.starts_with("--box="); };
        if (std::ranges::count_if(parser.arguments(), is_box) > 1)
            parser.refuse("--box takes one value, once");
    };
    parser.joined(
        "--box", "L[,L...]",
        "make the two Euclidean metrics periodic: one length,\nor one a column; 0 leaves a column open",
        store_box);
}

void add_reading(Parser& parser, JobOptions& job) {
    parser.value("--train-rows", "A:B", "search only rows A to B-1, keeping their numbers",
                 [&](const std::string& text) { job.train_rows = parse_range("--train-rows", text); });
    parser.value("--query-rows", "A:B", "answer only queries A to B-1",
                 [&](const std::string& text) { job.query_rows = parse_range("--query-rows", text); });
    parser.group("Reading, of both sides");
    add_table_shape(parser, job.read_options);
    parser.flag("--allow-unwritten", job.read_options.allow_unwritten,
                "read unwritten parts as the dataset's fill value");
}

void add_output_and_stopping(Parser& parser, JobOptions& job, const std::string& description) {
    parser.group("Output");
    parser.path("-o,--output", "OUT.h5", job.output, description);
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
