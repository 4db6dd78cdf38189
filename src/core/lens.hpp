#pragma once

#include <vector>

#include "core/metric.hpp"
#include "core/row_source.hpp"

namespace knn {

/// A table as back ends are to see it: perhaps only some of its rows, and as searched_metric() measures them.
/// Under correlation a row has its mean subtracted, and on the sphere it is a unit vector.
class Lens final : public RowSource {
public:
    /// Rows that are picked, by their numbers in the source. Unless any row is as quick to read as the next,
    /// they ascend.
    struct Picks {
        const std::vector<int64_t>* rows = nullptr;
        bool is_random_access = false;
    };

    /// The source and the picks must outlive it. It follows their changes.
    Lens(const RowSource& source, Metric metric, Picks picks)
        : source_(source), metric_(metric), picks_(picks) {}
    Lens(const RowSource& source, Metric metric) : Lens(source, metric, Picks()) {}

    /// It changes nothing.
    [[nodiscard]] bool is_clear() const { return picks_.rows == nullptr && !changes_values(); }
    [[nodiscard]] int64_t source_row(int64_t row) const {
        return picks_.rows != nullptr ? (*picks_.rows)[row] : row;
    }

    [[nodiscard]] int64_t rows() const override {
        return picks_.rows != nullptr ? std::ssize(*picks_.rows) : source_.rows();
    }
    [[nodiscard]] int64_t columns() const override {
        return metric_ == Metric::great_circle ? 3 : source_.columns();
    }
    [[nodiscard]] ElementType type() const override {
        return changes_values() ? ElementType::float64 : source_.type();
    }
    /// Where it changes values, it throws InputError for an invalid row.
    void read(RowRange range, std::byte* out, int threads) const override;
    [[nodiscard]] const std::byte* view() const override { return is_clear() ? source_.view() : nullptr; }
    [[nodiscard]] int64_t scratch_bytes(int threads) const override;
    [[nodiscard]] std::string locate(int64_t row) const override { return source_.locate(source_row(row)); }

private:
    [[nodiscard]] bool changes_values() const {
        return metric_ == Metric::correlation || metric_ == Metric::great_circle;
    }
    /// The source's rows that are read at once.
    [[nodiscard]] int64_t piece_rows() const;
    void convert(int64_t row, const std::byte* stored, std::byte* out) const;

    const RowSource& source_;
    Metric metric_;
    Picks picks_;
};

/// Appends the numbers of the rows that `--skip-invalid` keeps.
void list_kept_rows(const RowSource& source, Metric metric, RowRange range, int threads,
                    std::vector<int64_t>& kept);

}  // namespace knn
