#include "storage/result/array_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "core/distance.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

constexpr int64_t written_piece_values = mebibyte / ArrayWriter::value_bytes;
/// Each holds one piece. Writes to one file take turns in the kernel, so more would not help.
constexpr int64_t most_writing_threads = 4;

/// A checksum of words that lie at `offset` in the file. Unlike a CRC, it adds up over pieces in any order,
/// and costs next to nothing. Each weight is odd, so no change of a single word goes unseen.
uint64_t sum_of_words(std::span<const uint64_t> words, int64_t offset) {
    uint64_t sum = 0;
    auto weight = static_cast<uint64_t>(2 * offset + 1);
    for (const uint64_t word : words) {
        sum += (word ^ (word >> 32U)) * weight;
        weight += 2 * ArrayWriter::value_bytes;
    }
    return sum;
}

}  // namespace

ArrayWriter::ArrayWriter(std::shared_ptr<WritableFile> file, ResultHeader header, std::vector<int64_t> starts)
    : header_(std::move(header)),
      arrays_(header_.arrays()),
      starts_(std::move(starts)),
      file_(std::move(file)) {}

void ArrayWriter::follow(std::optional<int64_t> entries, std::vector<int64_t> starts) {
    header_.entries = entries;
    arrays_ = header_.arrays();
    starts_ = std::move(starts);
}

Tally ArrayWriter::hand_over() {
    file_->flush();
    return std::exchange(tally_, {});
}

uint64_t ArrayWriter::read_back(int64_t part, int64_t parts, int threads) const {
    std::vector<ArrayPart> own;
    for (size_t i = 0; i < arrays_.size(); ++i)
        own.push_back({i, even_part({0, arrays_[i].values()}, parts, part)});
    // A file that is too short then fails the comparison.
    return stored_sum(own, threads, {}).value_or(1);
}

std::optional<uint64_t> ArrayWriter::stored_sum(std::span<const ArrayPart> parts, int threads,
                                                const std::function<void()>& poll) const {
    // Opened anew, which makes NFS look for what other nodes have written.
    const InputFile stored(file_->path());
    for (size_t i = 0; i < arrays_.size(); ++i) {
        const int64_t start = starts_[i];
        if (start < 0 || start > stored.stamp().bytes - arrays_[i].values() * value_bytes)
            return std::nullopt;
    }
    constexpr int64_t checked_values = 128 * kibibyte / value_bytes;
    std::atomic<uint64_t> sum = 0;
    for (const ArrayPart& part : parts) {
        parallel_ranges(threads, part.values.size(), checked_values, [&](RowRange values) {
            if (poll) poll();
            std::vector<uint64_t> piece(values.size());
            const int64_t offset = starts_[part.array] + (part.values.begin + values.begin) * value_bytes;
            stored.read(offset, values.size() * value_bytes, reinterpret_cast<std::byte*>(piece.data()));
            sum += sum_of_words(piece, offset);
        });
    }
    return sum;
}

template <typename ValueAt>
void ArrayWriter::write_part(ArrayPart part, int threads, const ValueAt& value_at) {
    const int64_t count = part.values.size();
    if (part.values.begin < 0 || part.values.end > arrays_.at(part.array).values()) {
        throw Error(fmt::format("Values {} to {} do not fit {}:{}.", part.values.begin, part.values.end,
                                file_->path(), arrays_[part.array].name));
    }
    const int64_t shares = std::min(
        {int64_t{std::max(threads, 1)}, most_writing_threads, divide_up(count, written_piece_values)});
    std::atomic<uint64_t> sum = 0;
    parallel_for(threads, shares, [&](int64_t index, int /*thread*/) {
        const RowRange share = even_part({0, count}, shares, index);
        std::vector<uint64_t> buffer(std::min(written_piece_values, share.size()));
        for (int64_t begin = share.begin; begin < share.end; begin += written_piece_values) {
            const std::span piece(buffer.data(), std::min(written_piece_values, share.end - begin));
            for (int64_t i = 0; i < std::ssize(piece); ++i)
                piece[i] = std::bit_cast<uint64_t>(value_at(begin + i));
            const int64_t offset = starts_[part.array] + (part.values.begin + begin) * value_bytes;
            sum += sum_of_words(piece, offset);
            file_->write(offset, piece.data(), std::ssize(piece) * value_bytes);
        }
    });
    if (count >= written_piece_values) file_->start_flush();
    tally_.sum += sum;
    tally_.values += count;
    bytes_written_ += count * value_bytes;
}

void ArrayWriter::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    if (std::ssize(lists) != queries.size() * header_.question.k) {
        throw Error(fmt::format("{} entries for queries {} to {} do not fit {}.", lists.size(), queries.begin,
                                queries.end, file_->path()));
    }
    const int64_t step = kept_step();
    const RowRange values{queries.begin * header_.list_length(), queries.end * header_.list_length()};
    write_part({0, values}, threads, [&](int64_t i) { return stored_row(lists[i * step + step - 1]); });
    write_part({1, values}, threads, [&, metric = header_.question.metric](int64_t i) {
        return distance_of_key(metric, lists[i * step + step - 1].key);
    });
}

void ArrayWriter::write_entries(int64_t first, std::span<const int64_t> rows,
                                std::span<const double> distances, int threads) {
    const int64_t step = kept_step();
    const RowRange values{first / step, (first + std::ssize(rows)) / step};
    write_part({arrays_.size() - 2, values}, threads, [&](int64_t i) { return rows[i * step + step - 1]; });
    write_part({arrays_.size() - 1, values}, threads,
               [&](int64_t i) { return distances[i * step + step - 1]; });
}

void ArrayWriter::write_numbers(int64_t first, std::span<const int64_t> numbers, int threads) {
    write_part({0, {first, first + std::ssize(numbers)}}, threads, [&](int64_t i) { return numbers[i]; });
}

void ArrayWriter::read_numbers(int64_t first, std::span<int64_t> numbers) const {
    InputFile(file_->path())
        .read(starts_.front() + first * value_bytes, std::ssize(numbers) * value_bytes,
              reinterpret_cast<std::byte*>(numbers.data()));
}

}  // namespace knn
