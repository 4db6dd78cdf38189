// An .h5ad file that holds a neighbour graph where scanpy looks for one.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/encoding.hpp"
#include "core/error.hpp"
#include "storage/export/connectivities.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/export.hpp"
#include "storage/export/hdf5_output.hpp"
#include "storage/export/list_stream.hpp"

namespace knn {
namespace {

/// An observation's name, the heap entry that holds it, and its place in the row pointers.
constexpr double bytes_per_row = 64;

bool may_list_self(const ResultHeader& header) {
    return !header.question.exclude_self && header.question.grouping != Grouping::other;
}

/// Calls `use` with the place in the batch of each entry of a list that the graph has. They stay in order of
/// distance, as scanpy expects.
template <typename Use>
void for_each_edge(const ResultHeader& header, const ListBatch& batch, int64_t list, const Use& use) {
    // Duplicates can crowd a row out of its own list, which then loses its last entry instead.
    int64_t room =
        header.goal.aim == Aim::pairs ? INT64_MAX : header.question.k - (may_list_self(header) ? 1 : 0);
    const RowRange entries = batch.entries_of(list);
    for (int64_t i = entries.begin; i < entries.end && room > 0; ++i) {
        if (batch.neighbors[i] == header.train_range().begin + list) continue;
        use(i);
        --room;
    }
}

struct GraphSize {
    int64_t edges = 0;
    /// The most of any row.
    int64_t degree = 0;
};

GraphSize measure(const ResultHeader& header, const ListBatch& batch) {
    GraphSize size;
    for (int64_t list = batch.queries.begin; list < batch.queries.end; ++list) {
        const int64_t before = size.edges;
        for_each_edge(header, batch, list, [&](int64_t /*entry*/) { ++size.edges; });
        size.degree = std::max(size.degree, size.edges - before);
    }
    return size;
}

/// Some consecutive rows of the graph.
struct GraphRows {
    std::vector<std::string> names;
    /// Where each row's edges end among these.
    std::vector<int64_t> ends;
    std::vector<int64_t> columns;
    std::vector<double> distances;
    std::vector<float> weights;

    friend auto encoded_members(GraphRows& rows) {
        return std::tie(rows.names, rows.ends, rows.columns, rows.distances, rows.weights);
    }
};

GraphRows graph_rows(const ResultHeader& header, const Ids& names, const ListBatch& batch) {
    const int64_t first_row = header.train_range().begin;
    GraphRows rows;
    std::vector<int64_t> numbers;
    for (int64_t list = batch.queries.begin; list < batch.queries.end; ++list) {
        const size_t begin = rows.columns.size();
        for_each_edge(header, batch, list, [&](int64_t entry) {
            rows.columns.push_back(batch.neighbors[entry] - first_row);
            rows.distances.push_back(unsquared_distance(header.question.metric, batch.distances[entry]));
        });
        std::ranges::copy(memberships(std::span(rows.distances).subspan(begin)),
                          std::back_inserter(rows.weights));
        rows.ends.push_back(std::ssize(rows.columns));
        numbers.push_back(first_row + list);
    }
    rows.names = names.texts_of(numbers);
    return rows;
}

/// Adds elements, each marked with its encoding.
class Elements {
public:
    explicit Elements(Hdf5Output& file) : file_(file) {}

    void add_root() { mark("/", "anndata", "0.1.0"); }

    void add_dictionary(const std::string& name) {
        file_.add_group(name);
        mark(name, "dict", "0.1.0");
    }

    /// It has no columns. NAME/_index is still to be filled.
    void add_frame(const std::string& name, int64_t rows) {
        file_.add_group(name);
        mark(name, "dataframe", "0.2.0");
        file_.set_attribute(name, "_index", "_index");
        file_.set_attribute(name, "column-order", std::vector<int64_t>());
        file_.add_array(name + "/_index", ArrayType::text, {rows});
        mark(name + "/_index", "string-array", "0.2.0");
    }

    /// NAME/data, NAME/indices and NAME/indptr are still to be filled.
    void add_square_matrix(const std::string& name, ArrayType type, int64_t rows, int64_t entries) {
        file_.add_group(name);
        mark(name, "csr_matrix", "0.1.0");
        file_.set_attribute(name, "shape", std::vector{rows, rows});
        const ArrayType index = std::max(rows, entries) > INT32_MAX ? ArrayType::int64 : ArrayType::int32;
        file_.add_array(name + "/data", type, {entries});
        file_.add_array(name + "/indices", index, {entries});
        file_.add_array(name + "/indptr", index, {rows + 1});
    }

    void add_text(const std::string& name, const std::string& value) {
        file_.add_array(name, ArrayType::text, {});
        file_.append(name, std::span(&value, 1));
        mark(name, "string", "0.2.0");
    }

    void add_number(const std::string& name, const int64_t value) {
        file_.add_array(name, ArrayType::int64, {});
        file_.append(name, std::span(&value, 1));
        mark(name, "numeric-scalar", "0.2.0");
    }

    void add_numbers(const std::string& name, std::span<const double> values) {
        file_.add_array(name, ArrayType::float64, {std::ssize(values)});
        file_.append(name, values);
        mark(name, "array", "0.2.0");
    }

private:
    void mark(const std::string& name, const std::string& encoding, const std::string& version) {
        file_.set_attribute(name, "encoding-type", encoding);
        file_.set_attribute(name, "encoding-version", version);
    }

    Hdf5Output& file_;
};

/// Everything but the connectivities, the content of the distances and the names of its rows.
void lay_out(const ResultHeader& header, GraphSize size, Hdf5Output& file) {
    Elements elements(file);
    elements.add_root();
    elements.add_frame("obs", header.queries());
    elements.add_frame("var", 0);
    for (const char* name :
         {"layers", "obsm", "obsp", "varm", "varp", "uns", "uns/neighbors", "uns/neighbors/params"}) {
        elements.add_dictionary(name);
    }
    elements.add_square_matrix("obsp/distances", ArrayType::float64, header.queries(), size.edges);
    elements.add_text("uns/neighbors/distances_key", "distances");
    elements.add_text("uns/neighbors/connectivities_key", "connectivities");
    const Metric metric = header.question.metric;
    elements.add_text("uns/neighbors/params/metric",
                      std::string(metric_name(metric == Metric::sqeuclidean ? Metric::euclidean : metric)));
    // scanpy fails without this key. It names the way from distances to connectivities, and this is its
    // default.
    elements.add_text("uns/neighbors/params/method", "umap");
    elements.add_number("uns/neighbors/params/n_neighbors", size.degree + 1);
    if (header.question.is_periodic()) elements.add_numbers("uns/neighbors/params/box", header.question.box);
}

void write_connectivities(Connectivities& graph, int64_t rows, Hdf5Output& file) {
    using Links = std::span<const Connectivities::Link>;
    int64_t count = 0;
    graph.for_each_band([&](RowRange /*band*/, Links links) { count += std::ssize(links); });
    Elements(file).add_square_matrix("obsp/connectivities", ArrayType::float32, rows, count);
    file.append("obsp/connectivities/indptr", std::vector<int64_t>{0});
    count = 0;
    graph.for_each_band([&](RowRange band, Links links) {
        std::vector<int64_t> ends;
        std::vector<int64_t> columns;
        std::vector<float> weights;
        for (int64_t row = band.begin; row < band.end; ++row) {
            for (; !links.empty() && links.front().row == row; links = links.subspan(1), ++count) {
                columns.push_back(links.front().column);
                weights.push_back(links.front().weight);
            }
            ends.push_back(count);
        }
        file.append("obsp/connectivities/indptr", ends);
        file.append("obsp/connectivities/indices", columns);
        file.append("obsp/connectivities/data", weights);
    });
}

}  // namespace

void check_anndata(const ResultReader& result) {
    require_lists(result, "the anndata format");
    require_metric(result, "anndata",
                   {Metric::euclidean, Metric::sqeuclidean, Metric::cosine, Metric::correlation,
                    Metric::manhattan, Metric::chebyshev});
    const ResultHeader& header = result.header();
    if (header.query && *header.query != header.train) {
        throw InputError(fmt::format(
            "{} is no self-join, and AnnData holds a graph among one set of rows. Search without --query.",
            result.path()));
    }
    const RowRange train = header.train_range();
    const RowRange queries = header.query_range();
    if (train != queries) {
        throw InputError(fmt::format(
            "{} searched rows {}:{} for queries {}:{}, and AnnData holds a graph among one set of rows. "
            "Search with equal --train-rows and --query-rows, or with neither.",
            result.path(), train.begin, train.end, queries.begin, queries.end));
    }
    if (header.goal.aim == Aim::nearest && header.question.k == 1 && may_list_self(header)) {
        throw InputError(fmt::format(
            "{} lists only each row itself, which AnnData's graph leaves out. Search with a larger -k.",
            result.path()));
    }
}

void export_anndata(const ResultReader& result, const Ids& names, const Destination& destination) {
    check_anndata(result);
    const ResultHeader& header = result.header();
    const int64_t rows = header.queries();
    const Pieces sizes =
        pieces_of_lists(result, [&](const ListBatch& batch) { return encode(measure(header, batch)); });
    const Pieces content = pieces_of_lists(
        result, [&](const ListBatch& batch) { return encode(graph_rows(header, names, batch)); });
    if (!destination.writes()) {
        destination.help(sizes);
        return destination.help(content);
    }

    Hdf5Output file(destination, 20 * entries_of(header) + bytes_per_row * static_cast<double>(rows));
    GraphSize size;
    const auto add_size = [&](std::string_view piece) {
        const auto more = decode<GraphSize>(piece);
        size = {size.edges + more.edges, std::max(size.degree, more.degree)};
    };
    destination.take(sizes, add_size, 0);
    lay_out(header, size, file);

    Connectivities graph(rows, size.edges, folder_of(destination.path));
    file.append("obsp/distances/indptr", std::vector<int64_t>{0});
    int64_t row = 0;
    int64_t edges = 0;
    const auto append_rows = [&](std::string_view piece) {
        auto some = decode<GraphRows>(piece);
        for (int64_t begin = 0; int64_t & end : some.ends) {
            graph.add(row++, std::span(some.columns).subspan(begin, end - begin),
                      std::span(some.weights).subspan(begin));
            begin = std::exchange(end, edges + end);
        }
        edges += std::ssize(some.columns);
        file.append("obs/_index", some.names);
        file.append("obsp/distances/indptr", some.ends);
        file.append("obsp/distances/indices", some.columns);
        file.append("obsp/distances/data", some.distances);
    };
    destination.take(content, append_rows, 0.5);
    write_connectivities(graph, rows, file);
    file.commit();
}

}  // namespace knn
