#include "cluster/sample.hpp"

#include <algorithm>

#include "index/scanner.hpp"

namespace knn {
namespace {

/// A sample takes at most one part in so many of the budget, since a back end makes wider copies of it.
constexpr int64_t budget_parts = 32;

/// The same rows on every rank.
class SharedSample {
public:
    /// Collective.
    SharedSample(const Group& group, UsedRows table, int64_t wanted_rows, int64_t budget_bytes)
        : source_(table.source),
          rows_(
              std::min({wanted_rows, table.rows.size(), budget_bytes / budget_parts / source_.row_bytes()})) {
        if (rows_ == 0) return;
        group.agree([&] {
            if (group.is_root()) bytes_ = read_sample(source_, table.rows, rows_, 1);
            bytes_.resize(rows_ * source_.row_bytes());
        });
        group.broadcast(bytes_);
    }

    [[nodiscard]] RowsView view() const { return {bytes_.data(), rows_, source_.columns(), source_.type()}; }

private:
    const RowSource& source_;
    int64_t rows_;
    std::vector<std::byte> bytes_;
};

}  // namespace

Forecast forecast_together(const Group& group, const Backend& backend, const Shape& shape, UsedRows train,
                           UsedRows queries, const Budget& budget) {
    const SampleRows wanted =
        forecast_sample(shape.question, shape.columns, train.rows.size(), queries.rows.size());
    const int64_t scratch_bytes = train.source.scratch_bytes(1) + queries.source.scratch_bytes(1);
    const int64_t spare_bytes =
        group.reduce(Reduction::min, std::max<int64_t>(budget.memory_bytes - scratch_bytes, 0));
    const SharedSample of_train(group, train, wanted.train, spare_bytes);
    const SharedSample of_queries(group, queries, wanted.queries, spare_bytes);
    Forecast forecast;
    group.agree([&] { forecast = backend.forecast(shape, of_train.view(), of_queries.view()); });
    return forecast;
}

}  // namespace knn
