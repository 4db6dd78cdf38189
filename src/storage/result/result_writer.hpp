#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/result_sink.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

class PartialFile;

/// The size of the result file: exact in the lists, and a little high in the rest.
int64_t result_file_bytes(const ResultHeader& header);

/// What a later process needs in order to carry on with OUT.partial.
struct WriterState {
    int64_t neighbors_offset = 0;
    int64_t distances_offset = 0;
    /// A checksum of the lists that have been written.
    uint64_t lists_sum = 0;
    /// Every byte of the result but those of the lists, in order.
    std::string frame;
};

/// Writes a result, in one process. Until commit() it is OUT.partial, which is locked against a second
/// search, lacks HDF5's signature so that nothing takes it for a result, and is removed by the destructor
/// unless kept. Equal headers and lists give equal bytes.
class ResultWriter final : public ResultSink {
public:
    /// Runs check_output_path() and check_free_space() (output_path.hpp), then reserves the whole file.
    ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                 std::span<const std::string> inputs);
    /// For a caller that has made the checks.
    ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header);
    /// Carries on from what flush() returned when the lists of `finished` had been written. It reads those
    /// back, calling `poll` (if any) between pieces, and throws InputError unless they are intact.
    ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header, WriterState state,
                 std::span<const RowRange> finished, const std::function<void()>& poll);
    ~ResultWriter() override;

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;

    /// Waits until all that has been written is on disk.
    const WriterState& flush();
    /// Whether OUT.partial outlives the writer.
    void keep(bool is_kept);

    /// Flushes the file to disk, reads the lists back, and renames it to OUT if they are those that were
    /// written. Every query must have been written once.
    void commit(const InputDigests& digests = {}, int threads = 1);

private:
    /// The checksum of these queries' lists, as the file holds them. Empty if it is too short.
    [[nodiscard]] std::optional<uint64_t> stored_sum(std::span<const RowRange> queries, int threads,
                                                     const std::function<void()>& poll) const;
    /// Of /neighbors, and equally of /distances.
    [[nodiscard]] int64_t dataset_bytes() const;
    /// The file's bytes before, between and after the two.
    [[nodiscard]] std::array<RowRange, 3> frame_stretches() const;

    ResultHeader header_;
    std::shared_ptr<PartialFile> file_;
    WriterState state_;
    int64_t queries_written_ = 0;
};

}  // namespace knn
