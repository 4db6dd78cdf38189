#pragma once

// What the command line asks for.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/synthetic.hpp"
#include "cluster/placement.hpp"
#include "cluster/plan.hpp"
#include "core/question.hpp"
#include "io/read_options.hpp"

namespace knn::cli {

struct SearchCommand {
    std::vector<std::string> train;
    /// Empty if the training rows are the queries.
    std::vector<std::string> query;
    int64_t k = 0;
    Metric metric = Metric::euclidean;
    /// As given: no length, one for all columns, or one a column.
    std::vector<double> box;
    bool include_self = false;
    ReadOptions read_options;
    /// Not yet checked against the size of their tables.
    std::optional<RowRange> train_rows;
    std::optional<RowRange> query_rows;

    std::string output;
    /// Empty for none.
    std::string report;
    /// The file that some of these options came from, if any.
    std::string config;
    bool overwrite = false;
    bool dry_run = false;
    bool resume = false;
    /// 0 for a checkpoint at every chance.
    double checkpoint_seconds = 600;

    SiteOptions placement;
    PlanOverrides overrides;

    /// What it asks of rows with so many columns, not yet checked. A box with no periodic column is none.
    [[nodiscard]] Question question(int64_t columns) const;
};

struct SelfCheckCommand {
    SiteOptions placement;
};

struct DevicesCommand {
    SiteOptions placement;
};

struct InspectCommand {
    std::vector<std::string> sources;
    ReadOptions read_options;
};

struct GenerateCommand {
    std::string folder;
    int64_t rows = 0;
    int64_t queries = 0;
    int64_t shards = 1;
    Recipe recipe;
    std::optional<int> threads;
    bool overwrite = false;
};

struct VerifyCommand {
    std::string result;
    /// Empty for the inputs that the result names.
    std::vector<std::string> train;
    std::vector<std::string> query;
    int64_t sample = 100;
    std::optional<int> threads;
};

enum class Weights { uniform, distance };

struct PredictCommand {
    std::string result;
    /// Exactly one of the two has sources.
    std::vector<std::string> labels;
    std::vector<std::string> targets;
    /// Whether they start with headings, if they are text tables. Empty to judge by the first row.
    std::optional<bool> header;
    /// Empty for the result's own.
    std::optional<int64_t> k;
    Weights weights = Weights::uniform;
    std::string output;
    bool overwrite = false;
    std::optional<int> threads;
};

enum class ExportFormat { ann_benchmarks, big_ann, ivecs, anndata };

struct ExportCommand {
    std::string result;
    ExportFormat format = ExportFormat::ann_benchmarks;
    /// Empty for the inputs that the result names.
    std::vector<std::string> train;
    std::vector<std::string> query;
    std::string output;
    bool overwrite = false;
    std::optional<int> threads;
};

struct HelpCommand {
    std::string text;
};

struct VersionCommand {};

struct Invocation {
    std::variant<HelpCommand, VersionCommand, SelfCheckCommand, SearchCommand, DevicesCommand, InspectCommand,
                 GenerateCommand, VerifyCommand, PredictCommand, ExportCommand>
        command;
    bool quiet = false;
};

/// `arguments` leaves out the program's name. Throws InputError.
Invocation parse_command_line(const std::vector<std::string>& arguments);

/// For --version.
std::string option_parser_version();

}  // namespace knn::cli
