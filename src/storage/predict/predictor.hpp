#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "storage/export/byte_store.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/hdf5_output.hpp"
#include "storage/export/list_stream.hpp"
#include "storage/predict/predict.hpp"
#include "storage/predict/vote.hpp"

namespace knn {

/// The steps that classification and regression share. `Value` is what is stored for a label or a target.
template <typename Value>
class Predictor {
public:
    /// Called for a stretch of the training rows, and returns their values.
    using Reader = std::function<std::vector<Value>(RowRange rows)>;
    /// Called for each query of a batch, counted from its first. `values` has a row a neighbour, and may be
    /// empty.
    using Rule = std::function<void(int64_t query, std::span<const double> weights, std::span<Value> values)>;

    Predictor(const ResultReader& result, const WatchedLabels& labels, const PredictOptions& options,
              const Destination& destination, const Reader& read)
        : result_(result),
          labels_(labels),
          source_(labels.source()),
          options_(options),
          destination_(destination),
          store_(options.store_bytes, folder_of(destination.path)) {
        const RowRange rows = result.header().train_range();
        const int64_t piece_rows = divide_up(piece_values, source_.columns());
        for (int64_t begin = rows.begin; begin < rows.end; begin += piece_rows) {
            const std::vector<Value> values = read({begin, std::min(begin + piece_rows, rows.end)});
            store_.append(std::as_bytes(std::span(values)));
        }
        labels.require_unchanged();
    }

    /// Records how the predictions were made, and adds their array.
    void describe(Hdf5Output& file, ArrayType type) const {
        const ResultHeader& header = result_.header();
        if (options_.k || header.goal.aim == Aim::nearest)
            file.set_attribute("/", "k", options_.k.value_or(header.question.k));
        file.set_attribute("/", "weights", options_.weigh_by_distance ? "distance" : "uniform");
        if (header.query_rows) {
            file.set_attribute("/", "query_rows",
                               std::vector{header.query_rows->begin, header.query_rows->end});
        }
        std::vector shape{header.queries()};
        if (!source_.one_dimensional()) shape.push_back(source_.columns());
        file.add_array("predictions", type, shape);
    }

    /// It has the queries, and then these columns for each output.
    [[nodiscard]] TableLayout table_layout(TableFormat format, const std::vector<OutputColumn>& each) const {
        TableLayout layout{format, {{"query", options_.queries.kind()}}};
        for (int64_t output = 0; output < source_.columns(); ++output) {
            for (const auto& [name, kind] : each)
                layout.columns.push_back(
                    {source_.columns() == 1 ? name : fmt::format("{}_{}", name, output), kind});
        }
        return layout;
    }

    void write_table(const TableLayout& layout, const Pieces& pieces) const {
        knn::write_table(layout, pieces, static_cast<double>(result_.header().queries()), destination_,
                         [&] { labels_.require_unchanged(); });
    }

    void write_arrays(Hdf5Output& file, const Pieces& pieces,
                      const std::function<void(std::string_view)>& append) const {
        destination_.take(pieces, append);
        labels_.require_unchanged();
        file.commit();
    }

    /// The first column of such a table.
    [[nodiscard]] std::vector<Cells> start_lines(RowRange queries) const {
        std::vector<int64_t> rows(queries.size());
        std::iota(rows.begin(), rows.end(), result_.header().query_range().begin + queries.begin);
        return {options_.queries.of(rows)};
    }

    /// A piece for each batch, where a query has this many values of output.
    [[nodiscard]] Pieces pieces(int64_t output_values,
                                std::function<std::string(const ListBatch&)> make) const {
        return pieces_of_lists(
            result_, std::move(make),
            {options_.k.value_or(INT64_MAX), share_of(values_per_entry + source_.columns(), batch_values),
             share_of(output_values, batch_values)});
    }

    void apply(const ListBatch& batch, const Rule& rule) const {
        const int64_t columns = source_.columns();
        std::vector<Value> values(batch.neighbors.size() * columns);
        store_.gather_rows(batch.neighbors, result_.header().train_range().begin,
                           std::as_writable_bytes(std::span(values)));
        std::vector<double> weights;
        for (int64_t query = batch.queries.begin; query < batch.queries.end; ++query) {
            const RowRange entries = batch.entries_of(query);
            weights.assign(entries.size(), 1);
            if (options_.weigh_by_distance && !entries.empty())
                weigh_by_distance(std::span(batch.distances).subspan(entries.begin, entries.size()), weights);
            rule(query - batch.queries.begin, weights,
                 std::span(values).subspan(entries.begin * columns, entries.size() * columns));
        }
    }

private:
    static constexpr int64_t piece_values = int64_t{1} << 18;
    /// What a batch holds, counted in values of about 8 bytes.
    static constexpr int64_t batch_values = int64_t{1} << 20;
    /// What each neighbour takes of that besides its labels: its row, its distance and its place in a gather.
    static constexpr int64_t values_per_entry = 4;

    const ResultReader& result_;
    const WatchedLabels& labels_;
    const LabelSource& source_;
    const PredictOptions& options_;
    const Destination& destination_;
    ByteStore store_;
};

}  // namespace knn
