#pragma once

#include <memory>

#include "cli/job_inputs.hpp"
#include "cli/known_inputs.hpp"
#include "storage/checkpoint/search_output.hpp"

namespace knn::cli {

/// Collective. Settles what becomes of the files that earlier runs left. False if OUT is this search's result
/// already. Otherwise rank 0 gets an `output` that is ready for answers.
bool open_output(const Context& context, const JobOptions& command, const JobInputs& inputs,
                 KnownInputs& known, std::unique_ptr<SearchOutput>& output);

}  // namespace knn::cli
