#pragma once

// The record batches of an Arrow file or stream, in any order. The file is mapped for each, so that one batch
// of any size takes memory only where it is looked at, unless it is compressed. Bad input throws InputError.

#include <arrow/record_batch.h>

#include <string>
#include <tuple>
#include <vector>

namespace knn::arrow_input {

struct BatchIndex {
    std::vector<int64_t> first_rows{0};
    /// Only of a file.
    bool is_compressed = false;
    // Only a stream has these. They are offsets of messages.
    std::vector<int64_t> batches;
    std::vector<int64_t> dictionaries;
    bool lacks_end = false;
};

inline auto encoded_members(BatchIndex& index) {
    return std::tie(index.first_rows, index.is_compressed, index.batches, index.dictionaries,
                    index.lacks_end);
}

/// Whether its values were decompressed, and so do not lie in the mapped file.
bool was_decoded(const arrow::RecordBatch& batch);

class Batches {
public:
    /// `index` is encode() of an earlier one's, or else empty.
    Batches(std::string path, const std::string& index);

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] bool is_stream() const { return is_stream_; }
    [[nodiscard]] const arrow::Schema& schema() const { return *schema_; }
    [[nodiscard]] const BatchIndex& index() const { return index_; }

    /// With these columns, in the schema's order. Several threads may call it at once.
    [[nodiscard]] std::shared_ptr<arrow::RecordBatch> read(int64_t batch,
                                                           const std::vector<int>& columns) const;

private:
    void index_file();
    void index_stream();

    std::string path_;
    bool is_stream_;
    std::shared_ptr<arrow::Schema> schema_;
    BatchIndex index_;
};

/// While one lives, this thread looks at a mapped file. If that is cut short meanwhile, the process ends with
/// a message, and not by a bare SIGBUS.
class MappedAccess {
public:
    explicit MappedAccess(const std::string& path);
    MappedAccess(const MappedAccess&) = delete;
    MappedAccess& operator=(const MappedAccess&) = delete;
    ~MappedAccess();

private:
    std::string message_;
    const std::string* outer_;
};

}  // namespace knn::arrow_input
