#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "storage/result/array_writer.hpp"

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

/// Makes a result. Until commit() it is OUT.partial, which is locked against a second
/// search, lacks HDF5's signature so that nothing takes it for a result, and is removed by the destructor
/// unless kept. Equal headers and values give equal bytes.
class ResultWriter final : public ArrayWriter {
public:
    /// Runs check_output_path() and check_free_space() (output_path.hpp), then reserves the whole file.
    ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                 std::span<const std::string> inputs);
    /// For a caller that has made the checks.
    ResultWriter(const std::shared_ptr<PartialFile>& file, ResultHeader header);
    /// Carries on from what flush() returned when `finished` had been written. It reads those values
    /// back, calling `poll` (if any) between pieces, and throws InputError unless they are intact.
    ResultWriter(const std::shared_ptr<PartialFile>& file, ResultHeader header, WriterState state,
                 std::span<const ArrayPart> finished, const std::function<void()>& poll);
    ~ResultWriter() override;

    /// For Aim::pairs: adds /neighbors and /distances, of so many entries, and reserves their room.
    void add_lists(int64_t entries);

    /// Counts what another writer has handed over as written.
    void add(Tally tally);

    /// Waits until all that it has written is on disk.
    [[nodiscard]] WriterState flush() const;
    /// Whether OUT.partial outlives the writer.
    void keep(bool is_kept);

    /// Flushes the file to disk, reads the values back, and renames it to OUT if they are those that were
    /// written. Every one must have been written once. `stored` spares the reading: it is the sum of what
    /// read_back() returned for all parts.
    void commit(const InputDigests& digests = {}, int threads = 1, Skipped skipped = {},
                std::optional<uint64_t> stored = {});

private:
    /// Of all arrays.
    [[nodiscard]] int64_t values() const;
    /// The file's bytes before, between and after them.
    [[nodiscard]] std::vector<RowRange> frame_stretches() const;
    /// All of it from that offset on.
    void write_frame(const PartialFile& file, int64_t from) const;
    /// Lets HDF5 make or change the frame. The file gets all of the new one but its signature.
    void edit_frame(const std::function<void(const std::string& path)>& edit);

    std::shared_ptr<PartialFile> partial_;
    /// As in WriterState.
    std::string frame_;
};

}  // namespace knn
