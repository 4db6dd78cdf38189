// The part of table_output.hpp that writes Parquet.

#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include "core/encoding.hpp"
#include "core/units.hpp"
#include "storage/arrow/memory.hpp"
#include "storage/export/table_output.hpp"

namespace knn {
namespace {

/// A row group is held in memory until it is whole.
constexpr int64_t row_group_bytes = 32 * mebibyte;

/// Its errors are thrown through Arrow, so that they read as those of any other output.
class PartialStream final : public arrow::io::OutputStream {
public:
    explicit PartialStream(const PartialFile& file) : file_(file) {}

    using OutputStream::Write;
    arrow::Status Write(const void* data, int64_t bytes) override {
        file_.write(bytes_, data, bytes);
        bytes_ += bytes;
        return arrow::Status::OK();
    }
    arrow::Status Close() override { return arrow::Status::OK(); }
    [[nodiscard]] bool closed() const override { return false; }
    [[nodiscard]] arrow::Result<int64_t> Tell() const override { return bytes_; }

private:
    const PartialFile& file_;
    int64_t bytes_ = 0;
};

parquet::schema::NodePtr node_of(const OutputColumn& column) {
    using parquet::LogicalType;
    const auto make = [&](const std::shared_ptr<const LogicalType>& meaning, parquet::Type::type stored) {
        return parquet::schema::PrimitiveNode::Make(column.name, parquet::Repetition::OPTIONAL, meaning,
                                                    stored);
    };
    if (column.kind == ValueKind::text) return make(LogicalType::String(), parquet::Type::BYTE_ARRAY);
    if (column.kind == ValueKind::real) return make(LogicalType::None(), parquet::Type::DOUBLE);
    return make(LogicalType::Int(64, column.kind == ValueKind::integer), parquet::Type::INT64);
}

/// Returns about how many bytes they take.
template <typename Writer, typename Value>
int64_t write_cells(parquet::ColumnWriter* writer, const Cells& cells, const std::vector<Value>& values) {
    std::vector<int16_t> is_present;
    std::vector<typename Writer::T> present;
    int64_t bytes = 8 * std::ssize(values);
    for (size_t line = 0; line < values.size(); ++line) {
        is_present.push_back(cells.lacks(line) ? 0 : 1);
        if (!cells.lacks(line)) present.emplace_back(values[line]);
        if constexpr (std::is_same_v<Value, std::string>) bytes += std::ssize(values[line]);
    }
    static_cast<Writer*>(writer)->WriteBatch(std::ssize(values), is_present.data(), nullptr, present.data());
    return bytes;
}

std::unique_ptr<parquet::ParquetFileWriter> open_writer(const PartialFile& file,
                                                        std::span<const OutputColumn> columns,
                                                        const std::string& version) {
    parquet::schema::NodeVector nodes;
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(columnar::memory_pool());
    if (arrow::util::Codec::IsAvailable(arrow::Compression::SNAPPY))
        properties.compression(arrow::Compression::SNAPPY);
    for (const OutputColumn& column : columns) {
        nodes.push_back(node_of(column));
        if (column.kind == ValueKind::real) properties.disable_dictionary(column.name);
    }
    const auto schema = parquet::schema::GroupNode::Make("schema", parquet::Repetition::REQUIRED, nodes);
    // By this mark a search of the folder knows the file for no shard.
    return parquet::ParquetFileWriter::Open(
        std::make_shared<PartialStream>(file), std::static_pointer_cast<parquet::schema::GroupNode>(schema),
        properties.build(), arrow::key_value_metadata({"knn_mpi_version"}, {version}));
}

}  // namespace

void write_parquet(const PartialFile& file, std::span<const OutputColumn> columns, const Pieces& pieces,
                   const Destination& destination) {
    const auto writer = open_writer(file, columns, destination.version);
    parquet::RowGroupWriter* group = nullptr;
    int64_t group_bytes = 0;
    destination.take(pieces, [&](std::string_view piece) {
        const auto lines = decode<std::vector<Cells>>(piece);
        if (lines.front().size() == 0) return;
        if (group == nullptr || group_bytes >= row_group_bytes) {
            group = writer->AppendBufferedRowGroup();
            group_bytes = 0;
        }
        for (int i = 0; i < std::ssize(columns); ++i) {
            const Cells& cells = lines[i];
            const ValueKind kind = columns[i].kind;
            parquet::ColumnWriter* const column = group->column(i);
            group_bytes +=
                kind == ValueKind::text   ? write_cells<parquet::ByteArrayWriter>(column, cells, cells.texts)
                : kind == ValueKind::real ? write_cells<parquet::DoubleWriter>(column, cells, cells.reals)
                                          : write_cells<parquet::Int64Writer>(column, cells, cells.integers);
        }
    });
    writer->Close();
}

}  // namespace knn
