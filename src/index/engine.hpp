#pragma once

#include "core/question.hpp"
#include "index/site.hpp"
#include "knn/index.hpp"

namespace knn {

/// What stands behind an Index: one process's rows, or those of many. One call at a time. Calls throw Error.
class Engine {
public:
    virtual ~Engine() = default;

    [[nodiscard]] virtual int64_t size() const = 0;
    /// Those of this process.
    [[nodiscard]] virtual int64_t own_rows() const = 0;
    [[nodiscard]] virtual int64_t columns() const = 0;
    [[nodiscard]] virtual bool uses_cuda() const = 0;

    virtual void add(const Rows& rows) = 0;
    virtual void clear() = 0;

    /// `output` is called once the arguments have been checked.
    virtual void search(const Queries& queries, int64_t k, const SearchOptions& options,
                        const std::function<Output()>& output) = 0;
};

/// `train` decides the device, if it lies on one. Throws InputError.
SiteOptions site_options(const IndexOptions& options, const Rows& train);

/// Throws InputError unless so many rows can fill a list.
void check_k(const Question& question, int64_t rows);

}  // namespace knn
