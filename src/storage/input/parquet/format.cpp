// Parquet files as a format of shards.

#include <arrow/io/file.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <filesystem>

#include "core/units.hpp"
#include "storage/arrow/memory.hpp"
#include "storage/arrow/shards.hpp"
#include "storage/input/parquet/chunk.hpp"
#include "storage/shard/box.hpp"

namespace knn::parquet_input {
namespace {

using columnar::Column;

constexpr std::string_view signature = "PAR1";

/// Turns Arrow's exceptions into a refusal of the file.
template <typename Body>
auto refusing(const std::string& path, const Body& body) {
    try {
        return body();
    } catch (const parquet::ParquetException& error) {
        throw columnar::damaged_file(path, error.what());
    }
}

std::shared_ptr<parquet::FileMetaData> read_footer(const std::string& path) {
    const auto file = columnar::value_of(arrow::io::ReadableFile::Open(path, columnar::memory_pool()), path);
    return refusing(path, [&] { return parquet::ReadMetaData(file); });
}

class ParquetFile final : public columnar::ColumnFile {
public:
    explicit ParquetFile(const std::string& path) : file_(path), metadata_(read_footer(path)) {
        PARQUET_THROW_NOT_OK(
            parquet::arrow::SchemaManifest::Make(metadata_->schema(), metadata_->key_value_metadata(),
                                                 parquet::ArrowReaderProperties(), &manifest_));
        for (int group = 0; group < metadata_->num_row_groups(); ++group) {
            const int64_t rows = metadata_->RowGroup(group)->num_rows();
            if (rows < 0 || rows > INT64_MAX / (2 * max_columns) - first_rows_.back())
                throw parquet::ParquetException("it claims an impossible number of rows");
            first_rows_.push_back(first_rows_.back() + rows);
        }
    }

    [[nodiscard]] std::vector<Column> columns() const override {
        std::vector<Column> columns;
        for (const parquet::arrow::SchemaField& field : manifest_.schema_fields)
            columns.push_back(columnar::describe_column(static_cast<int>(columns.size()), *field.field));
        return columns;
    }

    int64_t first_length(const Column& list) override {
        int64_t length = 0;
        for_each_group({0, first_rows_.back()}, [&](int group, RowRange /*rows*/) {
            if (length == 0) length = chunk(list, group).first_length();
        });
        return length;
    }

    /// Judges by the largest row group, and so finds out at once if that only claims its size.
    Survey survey(std::span<const Column> columns) override {
        const int groups = metadata_->num_row_groups();
        Survey survey{first_rows_.back(),
                      fmt::format("Parquet, {} row group{}", groups, groups == 1 ? "" : "s"), "none"};
        if (survey.rows == 0) return survey;
        int largest = 0;
        for (int group = 0; group < groups; ++group) {
            if (rows_of(group).size() > rows_of(largest).size()) largest = group;
        }
        ReaderMemory& memory = survey.memory;
        memory = {.open_bytes = 8 * int64_t{metadata_->size()}, .tasks = survey.rows * std::ssize(columns)};
        for_each_group(rows_of(largest), [&](int group, RowRange rows) {
            for (const Column& column : columns) {
                const Pages& pages = chunk(column, group).pages();
                if (pages.levels() < rows.size())
                    throw parquet::ParquetException("it has fewer rows than it claims");
                // Each value has two levels, and may be copied twice.
                const int64_t decoded = rows_at_once(column) * column.width * (4 + 3 * 8);
                memory.task_bytes = std::max(memory.task_bytes, pages.reader_bytes() + decoded);
            }
            const auto codec =
                metadata_->RowGroup(group)->ColumnChunk(leaf_of(columns.front()).column_index)->compression();
            if (codec != arrow::Compression::UNCOMPRESSED)
                survey.compression = arrow::util::Codec::GetCodecAsString(codec);
        });
        return survey;
    }

    /// Between pages, as far as the rows allow.
    std::vector<RowRange> divide(const Column& column, RowRange rows, int threads) override {
        const int64_t least = threads == 1 ? rows.size() : divide_up(rows.size(), int64_t{4} * threads);
        std::vector<RowRange> parts;
        for_each_group(rows, [&](int group, RowRange own) {
            parts.push_back(own);
            for (const int64_t level : chunk(column, group).pages().first_levels()) {
                const int64_t row = first_rows_[group] + divide_up(level, column.width);
                if (row < parts.back().begin + least || row >= own.end) continue;
                parts.back().end = row;
                parts.push_back({row, own.end});
            }
        });
        return parts;
    }

    void read(std::span<const Column> columns, RowRange rows, const Visitor& visit) override {
        for_each_group(rows, [&](int group, RowRange own) {
            for (size_t i = 0; i < columns.size(); ++i)
                chunk(columns[i], group).read(columns[i], own, [&](columnar::Values& values) {
                    visit(i, values);
                });
        });
    }

private:
    [[nodiscard]] RowRange rows_of(int group) const { return {first_rows_[group], first_rows_[group + 1]}; }

    void for_each_group(RowRange rows, const std::function<void(int group, RowRange own)>& visit) const {
        auto group =
            static_cast<int>(std::ranges::upper_bound(first_rows_, rows.begin) - first_rows_.begin() - 1);
        for (; first_rows_[group] < rows.end; ++group) {
            if (const RowRange own = intersection(rows, rows_of(group)); !own.empty())
                refusing(file_.path(), [&] { visit(group, own); });
        }
    }

    [[nodiscard]] const parquet::arrow::SchemaField& leaf_of(const Column& column) const {
        const parquet::arrow::SchemaField& field = manifest_.schema_fields[column.index];
        return field.is_leaf() ? field : field.children.at(0);
    }

    ColumnChunk& chunk(const Column& column, int group) {
        const std::pair key(column.index, group);
        {
            const std::lock_guard lock(mutex_);
            if (const auto found = chunks_.find(key); found != chunks_.end()) return found->second;
        }
        const parquet::arrow::SchemaField& leaf = leaf_of(column);
        Pages pages(file_, *metadata_, group, leaf.column_index);
        const std::lock_guard lock(mutex_);
        return chunks_
            .try_emplace(key, std::move(pages), file_.path(), rows_of(group),
                         leaf.level_info.repeated_ancestor_def_level)
            .first->second;
    }

    InputFile file_;
    std::shared_ptr<parquet::FileMetaData> metadata_;
    parquet::arrow::SchemaManifest manifest_;
    std::vector<int64_t> first_rows_{0};
    std::mutex mutex_;  ///< guards the member below
    std::map<std::pair<int, int>, ColumnChunk> chunks_;
};

std::unique_ptr<columnar::ColumnFile> open_file(const std::string& path, const std::string& /*index*/) {
    return refusing(path, [&] { return std::make_unique<ParquetFile>(path); });
}

/// A count of rows may spell the signature by chance. A file with the extension may be truncated.
bool has_signature(const InputFile& file) {
    if (file.head(4) != signature) return false;
    std::string end(4, ' ');
    file.read(file.stamp().bytes - 4, 4, reinterpret_cast<std::byte*>(end.data()));
    return end == signature || extension_of(file.path()) == ".parquet";
}

Maker maker_of(const std::string& path) {
    // Spark and Dask sum up a folder's shards in these.
    const std::string name = std::filesystem::path(path).filename();
    if (name == "_metadata" || name == "_common_metadata") return Maker::helper;
    try {
        const auto pairs = read_footer(path)->key_value_metadata();
        return pairs && pairs->Contains("knn_mpi_version") ? Maker::us : Maker::other;
    } catch (const InputError&) {
        return Maker::other;  // Probing it will say what is wrong.
    }
}

}  // namespace
}  // namespace knn::parquet_input

namespace knn {

Format parquet_format() {
    return columnar::with_readers<parquet_input::open_file>({.name = "Parquet",
                                                             .extensions = {".parquet", ".parq", ".pq"},
                                                             .has_signature = parquet_input::has_signature,
                                                             .signed_file = "a Parquet file",
                                                             .maker_of = parquet_input::maker_of});
}

}  // namespace knn
