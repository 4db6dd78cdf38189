#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/result_sink.hpp"
#include "io/result_header.hpp"

namespace knn {

class PartialFile;

/// The size of the result file: exact in the lists, and a little high in the rest.
int64_t result_file_bytes(const ResultHeader& header);

/// Writes a result, in one process. Until commit() it is OUT.partial, which is locked against a second
/// search and which the destructor removes. Equal headers and lists give equal bytes.
class ResultWriter final : public ResultSink {
public:
    /// Runs check_output_path() and check_free_space() (output_path.hpp), then reserves the whole file.
    ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                 std::span<const std::string> inputs);
    ~ResultWriter() override;

    /// To print: that the file system has no locks.
    [[nodiscard]] std::vector<std::string> warnings() const;

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;

    /// Flushes the file to disk and renames it to OUT. Every query must have been written once.
    void commit();

private:
    Question question_;
    int64_t queries_;
    int64_t queries_written_ = 0;
    int64_t neighbors_offset_ = 0;
    int64_t distances_offset_ = 0;
    std::unique_ptr<PartialFile> file_;
};

}  // namespace knn
