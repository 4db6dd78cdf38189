#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/result_sink.hpp"
#include "storage/file/writable_file.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

/// Some values of one of ResultHeader::arrays(), counted row after row.
struct ArrayPart {
    size_t array = 0;
    RowRange values;
};

/// What has been written. Those of several writers add up.
struct Tally {
    /// A checksum of the values and their places.
    uint64_t sum = 0;
    int64_t values = 0;
};

/// Fills the arrays of a result that has been laid out. Several processes may each fill parts of them.
class ArrayWriter : public ResultSink {
public:
    static constexpr int64_t value_bytes = sizeof(uint64_t);

    /// `starts` are where each of the header's arrays starts in the file.
    ArrayWriter(std::shared_ptr<WritableFile> file, ResultHeader header, std::vector<int64_t> starts);

    [[nodiscard]] const ResultHeader& header() const { return header_; }
    [[nodiscard]] const std::vector<int64_t>& starts() const { return starts_; }
    [[nodiscard]] FileName file_name() const { return file_->name(); }
    /// Once lists of so many entries have been added to the file.
    void follow(std::optional<int64_t> entries, std::vector<int64_t> starts);

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;

    // As in AnswerStore.
    void write_numbers(int64_t first, std::span<const int64_t> numbers, int threads);
    void read_numbers(int64_t first, std::span<int64_t> numbers) const;
    void write_entries(int64_t first, std::span<const int64_t> rows, std::span<const double> distances,
                       int threads);

    /// By this writer.
    [[nodiscard]] int64_t bytes_written() const { return bytes_written_; }

    /// Waits until what it wrote is on disk, and returns the tally of that, which it no longer keeps.
    Tally hand_over();
    /// The checksum of one of so many even parts of every array, as the file holds them.
    [[nodiscard]] uint64_t read_back(int64_t part, int64_t parts, int threads) const;

protected:
    /// The checksum of these values, as the file holds them. Empty if it is too short.
    [[nodiscard]] std::optional<uint64_t> stored_sum(std::span<const ArrayPart> parts, int threads,
                                                     const std::function<void()>& poll) const;

    ResultHeader header_;
    std::vector<ResultArray> arrays_;
    std::vector<int64_t> starts_;
    Tally tally_;

private:
    /// `value_at` counts from the start of the part.
    template <typename ValueAt>
    void write_part(ArrayPart part, int threads, const ValueAt& value_at);
    /// The last of every so many entries is stored.
    [[nodiscard]] int64_t kept_step() const { return header_.goal.kth_only ? header_.question.k : 1; }

    std::shared_ptr<WritableFile> file_;
    int64_t bytes_written_ = 0;
};

}  // namespace knn
