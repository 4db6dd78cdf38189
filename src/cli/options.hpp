#pragma once

// Options that several commands take.

#include <optional>
#include <string>
#include <vector>

#include "cli/parser.hpp"
#include "cluster/placement.hpp"
#include "cluster/plan.hpp"
#include "core/goal.hpp"
#include "storage/export/ids.hpp"
#include "storage/shard/read_options.hpp"

namespace knn::cli {

/// For a command that compares rows with rows, as the search does. The functions below declare them in
/// groups.
struct JobOptions {
    Arguments train;
    /// Empty if the training rows are the queries.
    Arguments query;
    /// Not yet checked against the size of their tables.
    std::optional<RowRange> train_rows;
    std::optional<RowRange> query_rows;
    ReadOptions read_options;
    /// In place of the columns of `read_options`.
    std::optional<ColumnChoice> train_columns;
    std::optional<ColumnChoice> query_columns;

    /// Its box is as given: no length, one for all columns, or one a column.
    Question question;
    bool is_box_auto = false;
    /// --radius as it was typed, since its units depend on the metric. finish_question() reads it.
    std::optional<std::string> radius_text;
    Goal goal;
    Arguments train_groups;
    Arguments query_groups;

    std::string output;
    IdSources ids;
    /// Empty for none.
    std::string report;
    bool overwrite = false;
    bool dry_run = false;
    bool resume = false;
    /// 0 for a checkpoint at every chance.
    double checkpoint_seconds = 600;

    SiteOptions placement;
    PlanOverrides overrides;
    /// Empty for the output's folder.
    std::string scratch;

    /// The file that some of these options came from, if any.
    std::string config;

    /// Where the search writes. For a table that is a work file, from which the table is then made.
    [[nodiscard]] std::string result_path() const {
        return table_format_of(output) ? output + ".result" : output;
    }
};

// In the order of --help, where a command's own options go between the first five.
void add_train(Parser& parser, JobOptions& job);
void add_radius(Parser& parser, JobOptions& job, const std::string& placeholder,
                const std::string& description);
void add_metric_and_box(Parser& parser, JobOptions& job);
void add_eligibility(Parser& parser, JobOptions& job);
/// Which columns of the inputs are read, and how.
void add_reading(Parser& parser, JobOptions& job, bool has_queries);
/// `description` is that of -o.
void add_output_and_stopping(Parser& parser, JobOptions& job, bool has_queries,
                             const std::string& description);
void add_resources(Parser& parser, JobOptions& job);

/// After parsing, once the goal has its aim: reads the radius, and refuses options that lack their partners.
void finish_question(const Parser& parser, JobOptions& job);

// Parts of those groups.
void add_placement(Parser& parser, SiteOptions& options);
void add_threads(Parser& parser, std::optional<int>& threads);
void add_table_shape(Parser& parser, ReadOptions& options);
void add_header(Parser& parser, std::optional<bool>& header);

void add_columns(Parser& parser, const std::string& name, std::optional<ColumnChoice>& columns,
                 const std::string& description);
void add_train_ids(Parser& parser, IdSources& ids);
void add_query_ids(Parser& parser, IdSources& ids);
/// Refuses ids where the output has no place for them.
void check_ids_are_used(const Parser& parser, const IdSources& ids, bool are_used);

// For a command that reads a result.
void add_result(Parser& parser, std::string& result);
/// `lists` are the command's options that would take a RESULT after them for one more source.
void require_result(const Parser& parser, const std::string& lists = "any --train or --query");
/// They stay empty for the inputs that the result names.
void add_moved_inputs(Parser& parser, Arguments& train, Arguments& query);

}  // namespace knn::cli
