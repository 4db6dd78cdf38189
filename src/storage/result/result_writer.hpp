#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/result_sink.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

class PartialFile;

/// The size of the result file: exact in its arrays, and a little high in the rest.
int64_t result_file_bytes(const ResultHeader& header);

/// What a later process needs in order to carry on with OUT.partial.
struct WriterState {
    /// Where each of ResultHeader::arrays() starts in the file.
    std::vector<int64_t> starts;
    /// A checksum of the values that have been written.
    uint64_t sum = 0;
    /// Every byte of the result but those of the arrays, in order.
    std::string frame;
};

/// Some values of one of ResultHeader::arrays(), counted row after row.
struct ArrayPart {
    size_t array = 0;
    RowRange values;
};

/// Writes a result, in one process. Until commit() it is OUT.partial, which is locked against a second
/// search, lacks HDF5's signature so that nothing takes it for a result, and is removed by the destructor
/// unless kept. Equal headers and values give equal bytes.
class ResultWriter final : public ResultSink {
public:
    /// Runs check_output_path() and check_free_space() (output_path.hpp), then reserves the whole file.
    ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                 std::span<const std::string> inputs);
    /// For a caller that has made the checks.
    ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header);
    /// Carries on from what flush() returned when `finished` had been written. It reads those values
    /// back, calling `poll` (if any) between pieces, and throws InputError unless they are intact.
    ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header, WriterState state,
                 std::span<const ArrayPart> finished, const std::function<void()>& poll);
    ~ResultWriter() override;

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;

    // As in AnswerStore.
    void write_numbers(int64_t first, std::span<const int64_t> numbers, int threads);
    void read_numbers(int64_t first, std::span<int64_t> numbers) const;
    void write_entries(int64_t first, std::span<const int64_t> rows, std::span<const double> distances,
                       int threads);

    /// For Aim::pairs: adds /neighbors and /distances, of so many entries, and reserves their room.
    void add_lists(int64_t entries);

    [[nodiscard]] const ResultHeader& header() const { return header_; }
    /// Of the arrays, by this writer.
    [[nodiscard]] int64_t bytes_written() const { return bytes_written_; }

    /// Waits until all that has been written is on disk.
    const WriterState& flush();
    /// Whether OUT.partial outlives the writer.
    void keep(bool is_kept);

    /// Flushes the file to disk, reads the values back, and renames it to OUT if they are those that were
    /// written. Every one must have been written once.
    void commit(const InputDigests& digests = {}, int threads = 1, Skipped skipped = {});

private:
    /// `value_at` counts from the start of the part.
    template <typename ValueAt>
    void write_part(ArrayPart part, int threads, const ValueAt& value_at);
    /// The checksum of these values, as the file holds them. Empty if it is too short.
    [[nodiscard]] std::optional<uint64_t> stored_sum(std::span<const ArrayPart> parts, int threads,
                                                     const std::function<void()>& poll) const;
    /// The last of every so many entries is stored.
    [[nodiscard]] int64_t kept_step() const { return header_.goal.kth_only ? header_.question.k : 1; }
    /// Of all arrays.
    [[nodiscard]] int64_t values() const;
    /// The file's bytes before, between and after them.
    [[nodiscard]] std::vector<RowRange> frame_stretches() const;
    /// Once HDF5 has laid the file out: remembers the frame, blanks the signature and reserves the room.
    void take_frame();
    /// Makes it an HDF5 file again.
    void restore_frame();

    ResultHeader header_;
    std::vector<ResultArray> arrays_;
    std::shared_ptr<PartialFile> file_;
    WriterState state_;
    /// Earlier processes' included.
    int64_t values_written_ = 0;
    int64_t bytes_written_ = 0;
};

}  // namespace knn
