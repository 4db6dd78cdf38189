#include "index/engine.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace knn {

SiteOptions site_options(const IndexOptions& options, const Rows& train) {
    SiteOptions site{
        parse_backend(options.backend), {}, options.threads, options.memory, options.device_memory};
    if (!site.backend && train.device) site.backend = BackendKind::cuda;
    if (options.device) {
        site.devices = {*options.device};
    } else if (train.device && site.backend == BackendKind::cuda) {
        site.devices = {*train.device};
    }
    if (options.memory.value_or(1) < 1 || options.device_memory.value_or(1) < 1)
        throw InputError("memory and device_memory are numbers of bytes, and must be positive.");
    return site;
}

void check_k(const Question& question, int64_t rows) {
    if (question.k < 1) throw InputError(fmt::format("k is {}, and must be at least 1.", question.k));
    if (rows == 0) throw InputError("there are no training rows. Add some to the index.");
    if (question.exclude_self && question.k >= rows) {
        throw InputError(
            fmt::format("k is {}, but each of the {} rows has only {} others. Lower k, or count the row "
                        "itself with include_self.",
                        question.k, rows, rows - 1));
    }
    if (question.k > rows)
        throw InputError(
            fmt::format("k is {}, but there are only {} training rows. Lower k.", question.k, rows));
}

}  // namespace knn
