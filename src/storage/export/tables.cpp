// A result of any kind as a table.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/units.hpp"
#include "storage/export/export.hpp"
#include "storage/export/list_stream.hpp"

namespace knn {
namespace {

constexpr int64_t lines_at_once = int64_t{1} << 16;

std::vector<Cells> neighbor_lines(const ResultHeader& header, const ResultIds& ids, const ListBatch& batch) {
    const int64_t first_rank = header.goal.kth_only ? header.question.k : 1;
    std::vector<int64_t> queries;
    std::vector<Cells> cells(4);
    for (int64_t list = batch.queries.begin; list < batch.queries.end; ++list) {
        const int64_t length = batch.entries_of(list).size();
        queries.insert(queries.end(), length, header.query_range().begin + list);
        for (int64_t i = 0; i < length; ++i) cells[1].integers.push_back(first_rank + i);
    }
    cells[0] = ids.queries.of(queries);
    cells[2] = ids.train.of(batch.neighbors);
    cells[3].reals = batch.distances;
    return cells;
}

std::vector<Cells> count_lines(const ResultReader& result, const ResultIds& ids, RowRange part) {
    const ResultHeader& header = result.header();
    const std::vector<double>& radii = header.goal.radii;
    std::vector<int64_t> queries;
    std::vector<Cells> cells(3);
    for (int64_t query = part.begin; query < part.end; ++query) {
        queries.insert(queries.end(), radii.size(), header.query_range().begin + query);
        cells[1].reals.insert(cells[1].reals.end(), radii.begin(), radii.end());
    }
    cells[0] = ids.queries.of(queries);
    cells[2].integers = result.read_numbers(part);
    return cells;
}

std::vector<Cells> component_lines(const ResultReader& result, const ResultIds& ids, RowRange part) {
    const RowRange all = result.header().train_range();
    std::vector<int64_t> rows(part.size());
    std::iota(rows.begin(), rows.end(), all.begin + part.begin);
    std::vector<int64_t> lowest = result.read_numbers(part);
    std::vector<uint8_t> is_absent(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        if (lowest[i] == -1) {
            is_absent[i] = 1;
            lowest[i] = rows[i];
        }
        if (lowest[i] >= all.begin && lowest[i] <= rows[i]) continue;
        throw InputError(fmt::format(
            "{} is damaged: row {} cannot be in component {}. Copy the file again, or repeat the search.",
            result.path(), rows[i], lowest[i]));
    }
    std::vector cells{ids.train.of(rows), ids.train.of(lowest)};
    cells[1].is_absent = std::move(is_absent);
    return cells;
}

Pieces pieces_of_table(const ResultReader& result, const ResultIds& ids, const TableLayout& layout) {
    const ResultHeader& header = result.header();
    if (header.goal.has_lists()) {
        return pieces_of_lists(result, [&](const ListBatch& batch) {
            return layout.piece_of(neighbor_lines(header, ids, batch));
        });
    }
    const bool has_counts = header.goal.aim == Aim::counts;
    const int64_t rows = has_counts ? header.queries() : header.train_range().size();
    const int64_t size = divide_up(lines_at_once, has_counts ? std::ssize(header.goal.radii) : 1);
    return {divide_up(rows, size), [&, has_counts, rows, size](int64_t index) {
                const RowRange part{index * size, std::min(index * size + size, rows)};
                return layout.piece_of((has_counts ? count_lines : component_lines)(result, ids, part));
            }};
}

}  // namespace

std::vector<OutputColumn> table_columns(const ResultHeader& header, const ResultIds& ids) {
    using enum ValueKind;
    if (header.goal.aim == Aim::components)
        return {{"row", ids.train.kind()}, {"component", ids.train.kind()}};
    if (header.goal.aim == Aim::counts)
        return {{"query", ids.queries.kind()}, {"radius", real}, {"count", integer}};
    return {
        {"query", ids.queries.kind()}, {"rank", integer}, {"neighbor", ids.train.kind()}, {"distance", real}};
}

void export_table(const ResultReader& result, const ResultIds& ids, TableFormat format,
                  const Destination& destination) {
    const ResultHeader& header = result.header();
    const bool may_be_padded = header.goal.aim == Aim::nearest && header.may_be_short();
    const int64_t least_lines = may_be_padded ? 0 : header.arrays().back().values();
    const TableLayout layout{format, table_columns(header, ids)};
    write_table(layout, pieces_of_table(result, ids, layout), static_cast<double>(least_lines), destination);
}

}  // namespace knn
