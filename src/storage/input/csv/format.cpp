// CSV and TSV as a format of shards. Probing parses the whole file; reading parses again the blocks that it
// needs.

#include "storage/shard/format.hpp"

#include <algorithm>
#include <cmath>

#include "core/encoding.hpp"
#include "core/units.hpp"
#include "storage/file/inflater.hpp"
#include "storage/input/csv/table.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/box.hpp"

namespace knn::csv {
namespace {

constexpr int64_t bytes_in_block = 64 * kibibyte;

constexpr std::string_view gzip_start = "\x1f\x8b";

/// Null unless the file is compressed.
std::shared_ptr<Inflater> inflater_for(const InputFile& file) {
    if (file.head(2) != gzip_start) return nullptr;
    return std::make_shared<Inflater>(RowRange{0, file.stamp().bytes}, Inflater::Wrapping::gzip);
}

/// Without their size.
Bytes bytes_of(const InputFile& file, const std::shared_ptr<Inflater>& inflater) {
    if (!inflater) return {.path = file.path(), .read = std::bind_front(&InputFile::read, &file)};
    return {.path = file.path(), .read = std::bind_front(&Inflater::read, inflater, std::cref(file))};
}

Bytes all_bytes_of(const InputFile& file) {
    const std::shared_ptr<Inflater> inflater = inflater_for(file);
    Bytes bytes = bytes_of(file, inflater);
    bytes.size = inflater ? inflater->measure(file).bytes : file.stamp().bytes;
    return bytes;
}

Table open_table(const InputFile& file, const ShardName& name, Request request) {
    if (!name.dataset.empty()) request.choices.insert(request.choices.begin(), parse_columns(name.dataset));
    return check_table(all_bytes_of(file), request, bytes_in_block);
}

std::vector<ColumnNote> list_columns(const ShardName& name, const ReadOptions& options) {
    Table table;
    find_layout(all_bytes_of(InputFile(name.path)), {.header = options.header, .takes_any_column = true},
                table);
    const auto is_numeric = [&](size_t cell) {
        return std::ranges::binary_search(table.numeric_cells, cell);
    };
    const bool all_serve = !table.has_id_column && std::ranges::all_of(table.blocks.cells, is_numeric);
    std::vector<ColumnNote> notes;
    // Columns without names are worth showing only where some must be chosen.
    const bool are_shown = table.heading || (!all_serve && !table.declared_rows && !table.first.is_blank());
    for (size_t i = 0; are_shown && i < table.headings.size(); ++i)
        notes.push_back(
            {table.headings[i].name, 1, is_numeric(table.blocks.cells[i]) ? "number" : "text", all_serve});
    return notes;
}

/// By the headings of the tables that we write.
Maker maker_of(const std::string& path) {
    const std::string start = InputFile(path).head(64);
    for (const char* headings :
         {"query,rank,neighbor,distance\n", "query,radius,count\n", "row,component\n", "query,prediction"}) {
        if (start.starts_with(headings)) return Maker::us;
    }
    return Maker::other;
}

template <typename Value>
bool append(std::vector<Value>& values, const std::optional<Value>& value) {
    if (value) values.push_back(*value);
    return value.has_value();
}

Shard probe(const ShardName& name, const ReadOptions& options) {
    const InputFile file(name.path);
    Request request{.header = options.header, .missing_is_nan = options.missing_is_nan};
    if (!options.transposed && !options.columns.all()) request.choices = {options.columns};
    Table table = open_table(file, name, request);

    StoredArray array = file_array(name, file, table.blocks.starts.back().row, std::ssize(table.headings),
                                   {Scalar::Kind::real, 8}, options.transposed);
    array.layout = table.heading ? "text with headings" : "text";
    if (file.head(2) == gzip_start) array.compression = "gzip";
    array.payload = encode(table.blocks);
    Shard shard = matrix_shard(std::move(array), options.transposed ? options.columns : ColumnChoice{});
    if (table.heading && !options.transposed && options.columns.names.empty() && name.dataset.empty())
        shard.headings = std::move(table.all_names);
    return shard;
}

LabelShard open_labels(const ShardName& name, const LabelOptions& options) {
    const Table table =
        open_table(InputFile(name.path), name, {.header = options.header, .use = options.use});
    LabelShard labels{.name = name,
                      .rows = table.blocks.starts.back().row,
                      .columns = std::ssize(table.headings),
                      .one_dimensional = table.headings.size() == 1,
                      .headed = table.heading.has_value(),
                      .kind = table.kind,
                      .files = {name.path}};
    labels.read = [path = name.path, blocks = table.blocks, kind = table.kind,
                   inflater = std::shared_ptr<Inflater>()](RowRange rows) mutable {
        const InputFile file(path);
        if (!inflater) inflater = inflater_for(file);
        LabelValues values;
        read_cells(bytes_of(file, inflater), blocks, rows, {0, std::ssize(blocks.cells)},
                   [&](const Cell& cell) {
                       if (kind == ValueKind::text) return append(values.texts, std::optional(cell.text()));
                       return kind == ValueKind::real ? append(values.reals, cell.number())
                                                      : append(values.integers, integer_of(cell));
                   });
        if (rows.end == blocks.starts.back().row) inflater.reset();
        return values;
    };
    return labels;
}

class TextReader final : public ArrayReader {
public:
    explicit TextReader(const StoredArray& array)
        : array_(array), blocks_(decode<Blocks>(array.payload)), file_(array.name.path) {}

    std::vector<ReadTask> plan(const Scatter& scatter, int /*threads*/) override {
        const RowRange rows = array_.transposed ? scatter.across() : scatter.points();
        std::vector<ReadTask> tasks;
        for (auto start = std::ranges::upper_bound(blocks_.starts, rows.begin, {}, &BlockStart::row) - 1;
             start->row < rows.end; ++start) {
            const RowRange part = intersection(rows, {start[0].row, start[1].row});
            tasks.emplace_back([this, scatter, part] { read(scatter, part); });
        }
        return tasks;
    }

private:
    void read(const Scatter& scatter, RowRange rows) const {
        RowRange columns = array_.transposed ? scatter.points() : scatter.across();
        std::vector<double> values;
        values.reserve(rows.size() * columns.size());
        read_cells(bytes_of(file_, inflater_), blocks_, rows, columns, [&](const Cell& cell) {
            const std::optional<double> value = cell.number();
            const bool is_nan = !value && array_.on_missing == OnMissing::give_nan && cell.is_missing();
            return append(values, is_nan ? std::optional<double>(NAN) : value);
        });
        const int64_t step = columns.size() * array_.cell_bytes;
        if (array_.transposed) std::swap(rows, columns);
        scatter.place(
            stored_block(array_, reinterpret_cast<const std::byte*>(values.data()), rows, columns, step));
    }

    const StoredArray& array_;
    Blocks blocks_;
    InputFile file_;
    std::shared_ptr<Inflater> inflater_ = inflater_for(file_);
};

std::unique_ptr<ArrayReader> open_reader(const StoredArray& array) {
    return std::make_unique<TextReader>(array);
}

ReaderMemory reader_memory(const StoredArray& array, bool /*verbatim*/) {
    const auto blocks = decode<Blocks>(array.payload);
    const std::vector<BlockStart>& starts = blocks.starts;
    const int64_t columns = std::ssize(blocks.cells);
    int64_t most = 0;
    for (size_t i = 1; i < starts.size(); ++i) {
        // The bytes, their UTF-8, and the values.
        const int64_t bytes = 3 * (starts[i].offset - starts[i - 1].offset);
        most = std::max(most, bytes + (starts[i].row - starts[i - 1].row) * columns * array.cell_bytes);
    }
    return {.open_bytes = array.compression == "none" ? 0 : Inflater::memory_bytes(starts.back().offset),
            .task_bytes = most + 2 * columns * static_cast<int64_t>(sizeof(Cell)),
            .tasks = std::ssize(starts) - 1};
}

}  // namespace
}  // namespace knn::csv

namespace knn {

Format csv_format() {
    return {.name = "CSV",
            .extensions = {".csv", ".tsv", ".ecsv", ".vec", ".csv.gz", ".tsv.gz", ".ecsv.gz", ".vec.gz"},
            .vague_extensions = {".tab", ".txt", ".dat", ".data", ".cat", ".tab.gz", ".txt.gz", ".dat.gz",
                                 ".data.gz", ".cat.gz"},
            .shared_starts = {csv::gzip_start},
            .may_be_preallocated = false,
            .probe = csv::probe,
            .open_labels = csv::open_labels,
            .columns = csv::list_columns,
            .maker_of = csv::maker_of,
            .open_reader = csv::open_reader,
            .reader_memory = csv::reader_memory};
}

}  // namespace knn
