#pragma once

// The pages of one column in one row group. Arrow reads them only from the first on. This finds where each
// lies, so that several threads can each start at a page of their own. Arrow's exceptions pass through.

#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include <vector>

#include "core/rows.hpp"
#include "storage/file/file.hpp"

namespace knn::parquet_input {

/// A *level* is a value, a null, or a list that is null or empty.
class Pages {
public:
    /// Both must outlive it.
    Pages(const InputFile& file, const parquet::FileMetaData& metadata, int group, int leaf);

    [[nodiscard]] int64_t levels() const { return first_levels_.back(); }
    /// Of each page, and then levels().
    [[nodiscard]] const std::vector<int64_t>& first_levels() const { return first_levels_; }
    /// About what a reader takes.
    [[nodiscard]] int64_t reader_bytes() const;

    /// A reader that starts at the page that holds `level`, which becomes that page's first.
    [[nodiscard]] std::shared_ptr<parquet::ColumnReader> open(int64_t& level) const;

private:
    [[nodiscard]] std::unique_ptr<parquet::PageReader> open_pages(
        std::shared_ptr<arrow::io::InputStream> stream, int64_t levels) const;

    const InputFile& file_;
    const parquet::FileMetaData& metadata_;
    const parquet::ColumnDescriptor& descriptor_;
    std::unique_ptr<parquet::ColumnChunkMetaData> chunk_;
    int64_t start_;
    /// Of each page of data, and then their end. A dictionary lies before the first.
    std::vector<int64_t> offsets_;
    std::vector<int64_t> first_levels_{0};
    /// How many of the pages, from the first on, may need the dictionary.
    int64_t coded_pages_ = INT64_MAX;
};

}  // namespace knn::parquet_input
