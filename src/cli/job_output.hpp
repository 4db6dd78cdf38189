#pragma once

#include <memory>

#include "cli/job_inputs.hpp"
#include "cli/known_inputs.hpp"
#include "storage/checkpoint/search_output.hpp"

namespace knn::cli {

/// The table that a search was asked for. The search writes its result as a work file, from which this is
/// made. Only rank 0 has one while the search runs.
class JobTable {
public:
    /// Refuses whatever would keep the table from being written, and reads the ids.
    JobTable(const JobOptions& command, TableFormat format, const JobInputs& inputs);

    /// Of the ids too.
    [[nodiscard]] const std::vector<std::string>& inputs() const { return destination_.inputs; }
    /// Returns its columns, for people.
    std::string write(Relay& relay, const Console& console);

private:
    std::string result_;
    TableFormat format_;
    Destination destination_;
    ResultIds ids_;
};

/// Collective. Settles what becomes of the files that earlier runs left. False if OUT is this search's result
/// already. Otherwise rank 0 gets an `output` that is ready for answers. In both cases it gets a `table`, if
/// one is wanted.
bool open_output(const Context& context, const JobOptions& command, const JobInputs& inputs,
                 KnownInputs& known, std::unique_ptr<SearchOutput>& output, std::optional<JobTable>& table);

/// Collective. Writes the `table` that open_output() gave rank 0, and then removes the work file. Returns its
/// columns there, for people.
std::string write_job_table(const Context& context, const JobOptions& command, const JobInputs& inputs,
                            std::optional<JobTable>& table);

}  // namespace knn::cli
