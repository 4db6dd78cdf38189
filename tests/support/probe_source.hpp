#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "core/row_source.hpp"

namespace knn::test {

/// Rows in memory, whose reading can be watched and made to fail.
class ProbeSource final : public RowSource {
public:
    explicit ProbeSource(RowsView rows) : rows_(rows) {}

    [[nodiscard]] int64_t rows() const override { return rows_.rows; }
    [[nodiscard]] int64_t columns() const override { return rows_.columns; }
    [[nodiscard]] ElementType type() const override { return rows_.type; }
    [[nodiscard]] std::string locate(int64_t row) const override {
        return (name.empty() ? "" : name + " ") + "row " + std::to_string(row);
    }
    void read(RowRange range, std::byte* out, int /*threads*/) const override {
        before_read(range);
        std::copy_n(rows_.row(range.begin), rows_.slice(range).bytes(), out);
        rows_read += range.size();
    }

    std::string name;
    std::function<void(RowRange)> before_read = [](RowRange) {};
    mutable std::atomic<int64_t> rows_read = 0;

private:
    RowsView rows_;
};

}  // namespace knn::test
