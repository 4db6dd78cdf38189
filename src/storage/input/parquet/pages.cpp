#include "storage/input/parquet/pages.hpp"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/config.h>
#include <parquet/exception.h>

#include <algorithm>
#include <utility>

#include "storage/arrow/memory.hpp"

namespace knn::parquet_input {
namespace {

/// A file from some offset on, as Arrow's reader of pages wants it.
class PageStream final : public arrow::io::InputStream {
public:
    /// It passes over the bytes of `gap`.
    PageStream(const InputFile& file, int64_t offset, RowRange gap = {}) : file_(file), gap_(gap) {
        move_to(offset);
    }

    /// The next read is of a page that is not wanted. Arrow skips a page by reading it.
    void pass_next_read() { passes_ = true; }
    /// Arrow peeks only at a page's header.
    [[nodiscard]] int64_t last_peek() const { return last_peek_; }
    [[nodiscard]] int64_t offset() const { return offset_; }

    arrow::Status Close() override { return arrow::Status::OK(); }
    [[nodiscard]] bool closed() const override { return false; }
    [[nodiscard]] arrow::Result<int64_t> Tell() const override { return offset_; }

    arrow::Result<std::string_view> Peek(int64_t bytes) override {
        last_peek_ = offset_;
        peeked_.resize(available(bytes));
        file_.read(offset_, std::ssize(peeked_), reinterpret_cast<std::byte*>(peeked_.data()));
        return std::string_view(peeked_);
    }

    arrow::Result<int64_t> Read(int64_t bytes, void* out) override {
        bytes = available(bytes);
        file_.read(offset_, bytes, static_cast<std::byte*>(out));
        move_to(offset_ + bytes);
        return bytes;
    }

    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
        bytes = available(bytes);
        if (std::exchange(passes_, false)) {
            move_to(offset_ + bytes);
            return std::make_shared<arrow::Buffer>(nullptr, 0);
        }
        // Arrow is done with a page before it reads the next, and a buffer for each would fragment the heap.
        if (bytes > capacity_) {
            page_.reset();
            capacity_ = bytes + bytes / 16;
            page_ = std::make_unique_for_overwrite<uint8_t[]>(capacity_);
        }
        ARROW_RETURN_NOT_OK(Read(bytes, page_.get()));
        return std::make_shared<arrow::Buffer>(page_.get(), bytes);
    }

private:
    [[nodiscard]] int64_t available(int64_t bytes) const {
        return std::max<int64_t>(std::min(bytes, file_.stamp().bytes - offset_), 0);
    }
    void move_to(int64_t offset) { offset_ = offset == gap_.begin ? gap_.end : offset; }

    const InputFile& file_;
    RowRange gap_;
    int64_t offset_ = 0;
    int64_t last_peek_ = 0;
    bool passes_ = false;
    std::string peeked_;
    std::unique_ptr<uint8_t[]> page_;
    int64_t capacity_ = 0;
};

}  // namespace

Pages::Pages(const InputFile& file, const parquet::FileMetaData& metadata, int group, int leaf)
    : file_(file),
      metadata_(metadata),
      descriptor_(*metadata.schema()->Column(leaf)),
      chunk_(metadata.RowGroup(group)->ColumnChunk(leaf)),
      start_(chunk_->data_page_offset()) {
    if (chunk_->has_dictionary_page() && chunk_->dictionary_page_offset() > 0)
        start_ = std::min(start_, chunk_->dictionary_page_offset());
    if (start_ <= 0 || !chunk_->file_path().empty())
        throw parquet::ParquetException("a column lies outside the file");

    const auto stream = std::make_shared<PageStream>(file, start_);
    const std::unique_ptr<parquet::PageReader> pages = open_pages(stream, chunk_->num_values());
    pages->set_data_page_filter([&](const parquet::DataPageStats& page) {
        offsets_.push_back(stream->last_peek());
        first_levels_.push_back(first_levels_.back() + page.num_values);
        stream->pass_next_read();
        return true;
    });
    while (pages->NextPage()) continue;
    offsets_.push_back(stream->offset());
    if (levels() != chunk_->num_values())
        throw parquet::ParquetException("a column has fewer values than it claims");

    if (!chunk_->encoding_stats().empty()) coded_pages_ = 0;
    for (const parquet::PageEncodingStats& some : chunk_->encoding_stats()) {
        const bool is_coded = some.encoding == parquet::Encoding::RLE_DICTIONARY ||
                              some.encoding == parquet::Encoding::PLAIN_DICTIONARY;
        if (is_coded && some.page_type != parquet::PageType::DICTIONARY_PAGE) coded_pages_ += some.count;
    }
}

int64_t Pages::reader_bytes() const {
    int64_t largest = 0;
    for (size_t i = 1; i < offsets_.size(); ++i) largest = std::max(largest, offsets_[i] - offsets_[i - 1]);
    const double ratio = static_cast<double>(chunk_->total_uncompressed_size()) /
                         static_cast<double>(std::max<int64_t>(offsets_.back() - start_, 1));
    // A page and the dictionary, each as it is stored and as it is decoded. The allocator keeps some more.
    const double bytes =
        static_cast<double>(largest + offsets_.front() - start_) * (1 + std::max(ratio, 1.0)) * 1.5;
    return static_cast<int64_t>(std::min(bytes, 0x1p33));
}

std::unique_ptr<parquet::PageReader> Pages::open_pages(std::shared_ptr<arrow::io::InputStream> stream,
                                                       int64_t levels) const {
    parquet::ReaderProperties properties(columnar::memory_pool());
    properties.set_page_checksum_verification(true);
    // Old releases of Arrow compressed some pages without saying so.
    const bool always_compressed =
        metadata_.writer_version().VersionLt(parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
#if ARROW_VERSION_MAJOR >= 25
    return parquet::PageReader::Open(std::move(stream), levels, chunk_->compression(), properties,
                                     descriptor_, always_compressed);
#else
    return parquet::PageReader::Open(std::move(stream), levels, chunk_->compression(), properties,
                                     always_compressed);
#endif
}

std::shared_ptr<parquet::ColumnReader> Pages::open(int64_t& level) const {
    const int64_t page = std::ranges::upper_bound(first_levels_, level) - first_levels_.begin() - 1;
    level = first_levels_[page];
    const RowRange gap{page < coded_pages_ ? offsets_.front() : start_, offsets_[page]};
    return parquet::ColumnReader::Make(
        &descriptor_, open_pages(std::make_shared<PageStream>(file_, start_, gap), levels() - level),
        columnar::memory_pool());
}

}  // namespace knn::parquet_input
