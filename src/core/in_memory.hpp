#pragma once

// A source and a sink over the caller's arrays, which must outlive them.

#include <utility>

#include "core/question.hpp"
#include "core/result_sink.hpp"
#include "core/row_source.hpp"

namespace knn {

class MemorySource final : public RowSource {
public:
    explicit MemorySource(RowsView rows) : rows_(rows) {}

    [[nodiscard]] int64_t rows() const override { return rows_.rows; }
    [[nodiscard]] int64_t columns() const override { return rows_.columns; }
    [[nodiscard]] ElementType type() const override { return rows_.type; }
    void read(RowRange range, std::byte* out, int threads) const override;

private:
    RowsView rows_;
};

class MemorySink final : public ResultSink {
public:
    /// Both arrays are queries × k.
    MemorySink(Question question, std::span<int64_t> neighbors, std::span<double> distances)
        : question_(std::move(question)), neighbors_(neighbors), distances_(distances) {}

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;

private:
    Question question_;
    std::span<int64_t> neighbors_;
    std::span<double> distances_;
};

}  // namespace knn
