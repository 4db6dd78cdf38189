// One HDF5 file with the vectors of both sides and the ground truth.

#include <fmt/format.h>

#include <algorithm>

#include "core/distance.hpp"
#include "core/encoding.hpp"
#include "core/error.hpp"
#include "core/reference.hpp"
#include "core/units.hpp"
#include "storage/checkpoint/digest.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/export.hpp"
#include "storage/export/hdf5_output.hpp"
#include "storage/export/list_stream.hpp"

namespace knn {
namespace {

constexpr std::string_view format_name = "ann-benchmarks";
constexpr int64_t piece_values = int64_t{1} << 22;
constexpr int64_t checked_lists = 8;

/// How the vectors are stored. The benchmark computes distances in that type, where integers would wrap.
struct VectorLayout {
    ArrayType type;
    /// 8 for packed bits.
    int64_t values_per_column;
    double value_bytes;
};

bool is_boolean(const ShardSource& source) {
    return std::ranges::all_of(source.catalogue().shards(), [](const Shard& shard) {
        return shard.rows == 0 || shard.stored_type.starts_with("bool");
    });
}

VectorLayout choose_layout(Metric metric, const ShardSource& train, const ShardSource& queries) {
    if (metric == Metric::hamming)
        return {ArrayType::boolean, is_boolean(train) && is_boolean(queries) ? 1 : 8, 1};
    if (common_type(train.type(), queries.type()) == ElementType::float64) return {ArrayType::float64, 1, 8};
    return {ArrayType::float32, 1, 4};
}

template <typename Real>
std::vector<Real> widened(RowsView rows) {
    std::vector<Real> values(rows.rows * rows.columns);
    widen(rows.data, rows.type, std::span(values));
    return values;
}

/// The lowest `bits_per_byte` bits of each byte, highest first, as numpy.unpackbits orders them.
std::vector<uint8_t> unpacked(RowsView rows, int64_t bits_per_byte) {
    std::vector<uint8_t> bits;
    bits.reserve(rows.bytes() * bits_per_byte);
    for (const std::byte byte : std::span(rows.data, rows.bytes())) {
        for (int64_t bit = bits_per_byte - 1; bit >= 0; --bit) {
            bits.push_back(std::to_integer<uint8_t>(byte >> bit & std::byte{1}));
        }
    }
    return bits;
}

/// Returns their digest.
std::string copy_vectors(const RowSource& table, RowRange rows, VectorLayout layout, int threads,
                         Hdf5Output& file, const std::string& name,
                         const std::function<void(int64_t rows)>& on_copied) {
    const DigestedSource source(table, rows);
    const int64_t dimension = source.columns() * layout.values_per_column;
    file.add_array(name, layout.type, {rows.size(), dimension});
    const int64_t piece_rows = std::min(divide_up(piece_values, dimension), rows.size());
    std::vector<std::byte> buffer(piece_rows * source.row_bytes());
    for (int64_t begin = rows.begin; begin < rows.end; begin += piece_rows) {
        const RowRange range{begin, std::min(begin + piece_rows, rows.end)};
        source.read(range, buffer.data(), threads);
        const RowsView piece{buffer.data(), range.size(), source.columns(), source.type()};
        if (layout.type == ArrayType::boolean) {
            file.append(name, unpacked(piece, layout.values_per_column));
        } else if (layout.type == ArrayType::float64) {
            file.append(name, widened<double>(piece));
        } else {
            file.append(name, widened<float>(piece));
        }
        on_copied(range.size());
    }
    std::vector<int64_t> blocks;
    for (int64_t block = 0; block < source.block_count(); ++block)
        blocks.push_back(source.block(block).digest);
    return source.text(blocks);
}

/// Digests of different types cannot be compared. check_same_vectors() then has to do.
void check_digest(const ResultReader& result, const std::string& searched, const std::string& copied,
                  std::string_view option) {
    if (searched == copied || !searched.starts_with(copied.substr(0, copied.find(':') + 1))) return;
    throw InputError(fmt::format(
        "Some values have changed since {} was computed. Give the rows that were searched with {}.",
        result.path(), option));
}

std::vector<double> read_point(Metric metric, const RowSource& source, int64_t row) {
    std::vector<std::byte> stored(source.row_bytes());
    source.read({row, row + 1}, stored.data(), 1);
    std::vector<double> point(source.columns());
    load_point(metric, {stored.data(), 1, source.columns(), source.type()}, 0, point);
    return point;
}

/// Ground truth beside other vectors of the same shape would go unnoticed, so a few distances are recomputed.
void check_same_vectors(const ResultReader& result, const RowSource& train, const RowSource& queries) {
    const ResultHeader& header = result.header();
    const Metric metric = header.question.metric;
    const int64_t count = std::min(checked_lists, header.queries());
    for (int64_t i = 0; i < count; ++i) {
        const int64_t list = even_part({0, header.queries()}, count, i).begin;
        const StoredEntries stored =
            result.read_entries({list * header.question.k, (list + 1) * header.question.k});
        const int64_t query = header.query_range().begin + list;
        const int64_t row = stored.neighbors.back();
        const double key =
            reference_key(metric, read_point(metric, queries, query), read_point(metric, train, row));
        if (distance_of_key(metric, key) == stored.distances.back()) continue;
        throw InputError(
            fmt::format("{} has {} and {} at distance {}, but they are now {} apart. Give the rows that were "
                        "searched with --train and --query.",
                        result.path(), queries.locate(query), train.locate(row), stored.distances.back(),
                        distance_of_key(metric, key)));
    }
}

std::string narrowed_lists(const ResultReader& result, int64_t dimension, const ListBatch& lists) {
    const ResultHeader& header = result.header();
    const Metric metric = header.question.metric;
    const Narrower narrow(result, format_name);
    const double divisor = metric == Metric::hamming ? static_cast<double>(dimension) : 1;
    const int64_t first_row = header.train_range().begin;
    std::vector<int64_t> rows(lists.neighbors.size());
    std::vector<float> distances(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        rows[i] = narrow.row(lists.neighbors[i] - first_row);
        distances[i] = narrow.distance(unsquared_distance(metric, lists.distances[i]) / divisor);
    }
    return encode(rows, distances);
}

std::string distance_name(Metric metric) {
    if (metric == Metric::cosine) return "angular";
    return metric == Metric::hamming ? "hamming" : "euclidean";
}

}  // namespace

void check_ann_benchmarks(const ResultReader& result) {
    require_lists(result, "the ann-benchmarks format");
    require_metric(result, format_name,
                   {Metric::euclidean, Metric::sqeuclidean, Metric::cosine, Metric::hamming});
    require_open_space(result, format_name);
    const ResultHeader& header = result.header();
    const char* const restriction = header.question.radius                             ? "--radius"
                                    : header.question.grouping != Grouping::any        ? "--group"
                                    : header.skipped.rows + header.skipped.queries > 0 ? "--skip-invalid"
                                                                                       : nullptr;
    if (restriction != nullptr) {
        throw InputError(
            fmt::format("{} leaves rows out by {}, and the {} format holds the k nearest among all. Search "
                        "without it, or "
                        "export the lists alone with --format ivecs.",
                        result.path(), restriction, format_name));
    }
    const RowRange train = header.train_range();
    const RowRange queries = header.query_range();
    if (header.question.exclude_self && overlap(train, queries)) {
        throw InputError(fmt::format(
            "{} leaves each query out of its own list, and a benchmark would find it there. Search with "
            "--query, with --include-self, or with --train-rows and --query-rows that do not overlap.",
            result.path()));
    }
    // The file would hold all of them, whichever its lists name.
    if (train.size() > int64_t{INT32_MAX} + 1) {
        throw InputError(fmt::format(
            "{} has {} training rows, and the {} format has 32-bit row numbers. Read /neighbors from the "
            "result itself.",
            result.path(), train.size(), format_name));
    }
}

void export_ann_benchmarks(const ResultReader& result, const ShardSource& train, const ShardSource& queries,
                           int threads, const Destination& destination) {
    check_ann_benchmarks(result);
    const ResultHeader& header = result.header();
    const Metric metric = header.question.metric;
    const VectorLayout layout = choose_layout(metric, train, queries);
    const int64_t dimension = train.columns() * layout.values_per_column;
    const int64_t rows = header.train_range().size() + header.queries();
    const Pieces lists = pieces_of_lists(
        result, [&](const ListBatch& batch) { return narrowed_lists(result, dimension, batch); });
    if (!destination.writes()) return destination.help(lists);

    Hdf5Output file(destination,
                    static_cast<double>(rows) * static_cast<double>(dimension) * layout.value_bytes +
                        8 * entries_of(header));
    file.set_attribute("/", "type", "dense");
    file.set_attribute("/", "distance", distance_name(metric));
    file.set_attribute("/", "dimension", dimension);
    file.set_attribute("/", "point_type", metric == Metric::hamming ? "bit" : "float");
    // The lists go first, since they may be refused, and the check of the vectors relies on their row
    // numbers.
    file.add_array("neighbors", ArrayType::int32, {header.queries(), header.question.k});
    file.add_array("distances", ArrayType::float32, {header.queries(), header.question.k});
    const auto append_lists = [&](std::string_view piece) {
        Decoder decoder(piece);
        file.append("neighbors", decoder.next<std::vector<int64_t>>());
        file.append("distances", decoder.next<std::vector<float>>());
    };
    destination.take(lists, append_lists, 0);
    check_same_vectors(result, train, queries);

    int64_t copied = 0;
    const auto on_copied = [&](int64_t more) { destination.report(share_of(copied += more, rows)); };
    check_digest(result, header.digests.train,
                 copy_vectors(train, header.train_range(), layout, threads, file, "train", on_copied),
                 "--train");
    check_digest(result, header.digests.query,
                 copy_vectors(queries, header.query_range(), layout, threads, file, "test", on_copied),
                 header.query ? "--query" : "--train");
    file.commit();
}

}  // namespace knn
