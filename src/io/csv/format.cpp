#include "io/csv/format.hpp"

#include <fmt/format.h>

#include "core/units.hpp"
#include "io/assemble.hpp"
#include "io/csv/table.hpp"

namespace knn::csv {
namespace {

constexpr int64_t max_file_bytes = 256 * mebibyte;
constexpr int64_t block_bytes = 64 * kibibyte;

/// With only the columns that DATASET names, if there is one.
Table open_table(const InputFile& file, const ShardName& name, const HeaderRule& rule) {
    if (file.stamp().bytes > max_file_bytes) {
        throw InputError(
            fmt::format("{} is {}, and the limit for a CSV file is {}. Save it as .npy or HDF5, or split it "
                        "into several files.",
                        name.path, format_bytes(file.stamp().bytes), format_bytes(max_file_bytes)));
    }
    Table table(file.head(max_file_bytes), rule, name.path);
    if (!name.dataset.empty()) table.narrow(parse_columns(name.dataset));
    return table;
}

template <typename Value>
std::vector<Value> slice(const std::vector<Value>& values, RowRange range) {
    if (values.empty()) return {};
    return {values.begin() + range.begin, values.begin() + range.end};
}

class CsvFormat final : public Format {
public:
    [[nodiscard]] Shard probe(const ShardName& name, const ReadOptions& options) const override {
        const InputFile file(name.path);
        Table table = open_table(file, name, {.given = options.header});
        if (!options.transposed) table.narrow(options.columns);
        Blocks blocks = table.index(block_bytes);
        const Layout& layout = table.layout();

        StoredArray array = file_array(name, file, blocks.starts.back().row, std::ssize(layout.cells),
                                       {Scalar::Kind::real, 8}, options.transposed);
        array.method = ReadMethod::text;
        array.layout = layout.headed ? "text with headings" : "text";
        array.text = std::move(blocks);
        Shard shard = matrix_shard(std::move(array), options.transposed ? options.columns : ColumnChoice{});
        if (layout.headed && !options.transposed && options.columns.all() && name.dataset.empty())
            shard.headings = names_of(layout.headings);
        shard.warnings = table.warnings();
        return shard;
    }

    [[nodiscard]] LabelShard open_labels(const ShardName& name, bool headed) const override {
        const InputFile file(name.path);
        Table table = open_table(file, name, {.in_doubt = headed});
        LabelShard labels{.name = name,
                          .columns = std::ssize(table.layout().cells),
                          .one_dimensional = table.layout().cells.size() == 1,
                          .guessed_header = table.layout().guessed_header,
                          .kind = table.kind(),
                          .files = {name.path}};
        if (labels.kind != ValueKind::text) table.index(max_file_bytes);
        LabelValues all;
        table.for_each_row([&](const Record& record) {
            ++labels.rows;
            for (const size_t index : table.layout().cells) {
                const Cell& cell = record.cells[index];
                if (labels.kind == ValueKind::text) {
                    all.texts.push_back(cell.text());
                } else if (labels.kind == ValueKind::real) {
                    all.reals.push_back(cell.number().value_or(Number{}).value);
                } else {
                    all.integers.push_back(integer_of(cell));
                }
            }
        });
        labels.read = [values = std::move(all), columns = labels.columns](RowRange rows) {
            const RowRange range{rows.begin * columns, rows.end * columns};
            return LabelValues{slice(values.integers, range), slice(values.reals, range),
                               slice(values.texts, range)};
        };
        return labels;
    }
};

}  // namespace

const Format& format() {
    static const CsvFormat instance;
    return instance;
}

}  // namespace knn::csv
