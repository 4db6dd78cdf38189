// A result of any kind as a table.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/units.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/export.hpp"
#include "storage/export/list_stream.hpp"

namespace knn {
namespace {

constexpr int64_t lines_at_once = int64_t{1} << 16;

/// Calls write(part) for parts of at most `size` that make up the range.
template <typename Write>
void in_parts(RowRange range, int64_t size, const Write& write) {
    for (int64_t begin = range.begin; begin < range.end; begin += size)
        write(RowRange{begin, std::min(begin + size, range.end)});
}

void write_neighbors(const ResultReader& result, const ResultIds& ids, const Destination& destination,
                     TableOutput& table) {
    const ResultHeader& header = result.header();
    const int64_t first_rank = header.goal.kth_only ? header.question.k : 1;
    for_each_batch(result, [&](const ListBatch& batch) {
        int64_t list = batch.queries.begin;
        in_parts({0, std::ssize(batch.neighbors)}, lines_at_once, [&](RowRange entries) {
            std::vector<int64_t> queries;
            std::array<Cells, 4> cells;
            for (int64_t i = entries.begin; i < entries.end; ++i) {
                while (i >= batch.entries_of(list).end) ++list;
                queries.push_back(header.query_range().begin + list);
                cells[1].integers.push_back(first_rank + i - batch.entries_of(list).begin);
                cells[3].reals.push_back(batch.distances[i]);
            }
            cells[0] = ids.queries.of(queries);
            cells[2] = ids.train.of(std::span(batch.neighbors).subspan(entries.begin, entries.size()));
            table.append(cells);
        });
        destination.report(share_of(batch.queries.end, header.queries()));
    });
}

void write_counts(const ResultReader& result, const ResultIds& ids, const Destination& destination,
                  TableOutput& table) {
    const ResultHeader& header = result.header();
    const std::vector<double>& radii = header.goal.radii;
    in_parts({0, header.queries()}, divide_up(lines_at_once, std::ssize(radii)), [&](RowRange part) {
        std::vector<int64_t> queries;
        std::array<Cells, 3> cells;
        for (int64_t query = part.begin; query < part.end; ++query) {
            queries.insert(queries.end(), radii.size(), header.query_range().begin + query);
            cells[1].reals.insert(cells[1].reals.end(), radii.begin(), radii.end());
        }
        cells[0] = ids.queries.of(queries);
        cells[2].integers = result.read_numbers(part);
        table.append(cells);
        destination.report(share_of(part.end, header.queries()));
    });
}

void write_components(const ResultReader& result, const ResultIds& ids, const Destination& destination,
                      TableOutput& table) {
    const RowRange all = result.header().train_range();
    in_parts({0, all.size()}, lines_at_once, [&](RowRange part) {
        std::vector<int64_t> rows(part.size());
        std::iota(rows.begin(), rows.end(), all.begin + part.begin);
        std::vector<int64_t> lowest = result.read_numbers(part);
        std::vector<bool> is_absent;
        for (size_t i = 0; i < rows.size(); ++i) {
            is_absent.push_back(lowest[i] == -1);
            if (is_absent.back()) lowest[i] = rows[i];
            if (lowest[i] >= all.begin && lowest[i] <= rows[i]) continue;
            throw InputError(fmt::format(
                "{} is damaged: row {} cannot be in component {}. Copy the file again, or repeat the search.",
                result.path(), rows[i], lowest[i]));
        }
        std::array cells{ids.train.of(rows), ids.train.of(lowest)};
        cells[1].is_absent = std::move(is_absent);
        table.append(cells);
        destination.report(share_of(part.end, all.size()));
    });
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
    const std::unique_ptr<TableOutput> table =
        open_table(format, destination, table_columns(header, ids), static_cast<double>(least_lines));
    const auto write = header.goal.has_lists()          ? write_neighbors
                       : header.goal.aim == Aim::counts ? write_counts
                                                        : write_components;
    write(result, ids, destination, *table);
    table->commit();
}

}  // namespace knn
