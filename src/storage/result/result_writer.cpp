#include "storage/result/result_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <limits>

#include "core/distance.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"
#include "storage/checkpoint/checkpoint.hpp"
#include "storage/file/output_path.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/result/result_layout.hpp"

namespace knn {
namespace {

constexpr int64_t value_bytes = sizeof(uint64_t);
constexpr int64_t written_piece_values = mebibyte / value_bytes;
/// Each holds one piece. Writes to one file take turns in the kernel, so more would not help.
constexpr int64_t most_writing_threads = 4;
/// HDF5's, at the start of the file.
constexpr int64_t signature_bytes = 8;

/// A checksum of words that lie at `offset` in the file. Unlike a CRC, it adds up over pieces in any order,
/// and costs next to nothing. Each weight is odd, so no change of a single word goes unseen.
uint64_t sum_of_words(std::span<const uint64_t> words, int64_t offset) {
    uint64_t sum = 0;
    auto weight = static_cast<uint64_t>(2 * offset + 1);
    for (const uint64_t word : words) {
        sum += (word ^ (word >> 32U)) * weight;
        weight += 2 * value_bytes;
    }
    return sum;
}

std::unique_ptr<PartialFile> claim(const std::string& out, const ResultHeader& header, bool overwrite,
                                   std::span<const std::string> inputs) {
    check_output_path(out, overwrite, inputs);
    auto file = std::make_unique<PartialFile>(out, PartialFile::Options{.overwrite = overwrite});
    check_free_space(out, result_file_bytes(header));
    return file;
}

int64_t name_bytes(const std::vector<std::string>& files) {
    // Three entries a shard, and its name in a heap that grows by doubling.
    int64_t bytes = 0;
    for (const std::string& file : files) bytes += 32 + 2 * (24 + std::ssize(file));
    return bytes;
}

}  // namespace

int64_t result_file_bytes(const ResultHeader& header) {
    constexpr int64_t most = std::numeric_limits<int64_t>::max() / 2;
    int64_t bytes =
        24 * kibibyte + name_bytes(header.train.files) +
        (header.query ? name_bytes(header.query->files) : 0) + name_bytes(header.other_inputs) +
        name_bytes(header.groups.train) + name_bytes(header.groups.query) +
        2 * std::ssize(header.read_options.columns.text() + header.options_of(Side::query).columns.text()) +
        value_bytes * (std::ssize(header.question.box) + std::ssize(header.goal.radii));
    for (const ResultArray& array : header.arrays()) {
        if (array.shape[0] > (most - bytes) / value_bytes / std::max<int64_t>(array.row_values(), 1))
            return most;
        bytes += array.values() * value_bytes;
    }
    return bytes;
}

ResultWriter::ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                           std::span<const std::string> inputs)
    : ResultWriter(claim(out, header, overwrite, inputs), header) {}

ResultWriter::ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header)
    : header_(std::move(header)), arrays_(header_.arrays()), file_(std::move(file)) {
    state_.starts = lay_out_result(file_->path(), header_);
    take_frame();
}

ResultWriter::ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header, WriterState state,
                           std::span<const ArrayPart> finished, const std::function<void()>& poll)
    : header_(std::move(header)),
      arrays_(header_.arrays()),
      file_(std::move(file)),
      state_(std::move(state)) {
    const auto refusal = [&](std::string_view fault) {
        return CannotResume(fmt::format("{} {}", file_->path(), fault));
    };
    const std::optional<uint64_t> sum = stored_sum(finished, 1, poll);
    if (!sum) throw refusal("is truncated");
    for (const ArrayPart& part : finished) values_written_ += part.values.size();
    const bool has_room =
        std::ranges::all_of(frame_stretches(), [](RowRange stretch) { return stretch.size() >= 0; });
    if (sum != state_.sum || !has_room)
        throw refusal("is damaged, or not the file that its checkpoint describes");
    // An earlier process may have ended while it added the lists.
    file_->truncate(frame_stretches().back().end);
    // A copy of the file may have holes.
    file_->reserve();
}

ResultWriter::~ResultWriter() = default;

int64_t ResultWriter::values() const {
    int64_t all = 0;
    for (const ResultArray& array : arrays_) all += array.values();
    return all;
}

std::vector<RowRange> ResultWriter::frame_stretches() const {
    std::vector<RowRange> held;
    for (size_t i = 0; i < arrays_.size(); ++i)
        held.push_back({state_.starts[i], state_.starts[i] + arrays_[i].values() * value_bytes});
    std::ranges::sort(held, {}, &RowRange::begin);
    const int64_t end = std::ssize(state_.frame) + values() * value_bytes;
    std::vector<RowRange> stretches{{0, end}};
    for (const RowRange& bytes : held) {
        stretches.back().end = bytes.begin;
        stretches.push_back({bytes.end, end});
    }
    return stretches;
}

void ResultWriter::take_frame() {
    const InputFile laid_out(file_->path());
    state_.frame.resize(laid_out.stamp().bytes - values() * value_bytes);
    auto* out = reinterpret_cast<std::byte*>(state_.frame.data());
    for (const RowRange& stretch : frame_stretches()) {
        laid_out.read(stretch.begin, stretch.size(), out);
        out += stretch.size();
    }
    constexpr std::array<char, signature_bytes> blank{};
    file_->write(0, blank.data(), signature_bytes);
    file_->reserve();
}

void ResultWriter::restore_frame() {
    // All of it, in case an earlier process was killed while HDF5 changed the file.
    const char* bytes = state_.frame.data();
    for (const RowRange& stretch : frame_stretches()) {
        file_->write(stretch.begin, bytes, stretch.size());
        bytes += stretch.size();
    }
    file_->truncate(frame_stretches().back().end);
}

void ResultWriter::add_lists(int64_t entries) {
    const int64_t earlier_bytes = frame_stretches().back().end;
    // HDF5 opens the file by its name, which must still be ours.
    file_->flush();
    restore_frame();
    header_.entries = entries;
    try {
        std::ranges::copy(extend_result(file_->path(), header_, arrays_.size()),
                          std::back_inserter(state_.starts));
        arrays_ = header_.arrays();
        take_frame();
    } catch (const Error&) {
        // A checkpoint may keep the file, which must then not keep the disk full.
        file_->truncate(earlier_bytes);
        throw;
    }
}

std::optional<uint64_t> ResultWriter::stored_sum(std::span<const ArrayPart> parts, int threads,
                                                 const std::function<void()>& poll) const {
    // Opened anew, which makes NFS look for what other nodes have written.
    const InputFile stored(file_->path());
    for (size_t i = 0; i < arrays_.size(); ++i) {
        const int64_t start = state_.starts[i];
        if (start < 0 || start > stored.stamp().bytes - arrays_[i].values() * value_bytes)
            return std::nullopt;
    }
    constexpr int64_t checked_values = 128 * kibibyte / value_bytes;
    std::atomic<uint64_t> sum = 0;
    for (const ArrayPart& part : parts) {
        parallel_ranges(threads, part.values.size(), checked_values, [&](RowRange values) {
            if (poll) poll();
            std::vector<uint64_t> piece(values.size());
            const int64_t offset =
                state_.starts[part.array] + (part.values.begin + values.begin) * value_bytes;
            stored.read(offset, values.size() * value_bytes, reinterpret_cast<std::byte*>(piece.data()));
            sum += sum_of_words(piece, offset);
        });
    }
    return sum;
}

template <typename ValueAt>
void ResultWriter::write_part(ArrayPart part, int threads, const ValueAt& value_at) {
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
            const int64_t offset = state_.starts[part.array] + (part.values.begin + begin) * value_bytes;
            sum += sum_of_words(piece, offset);
            file_->write(offset, piece.data(), std::ssize(piece) * value_bytes);
        }
    });
    if (count >= written_piece_values) file_->start_flush();
    state_.sum += sum;
    values_written_ += count;
    bytes_written_ += count * value_bytes;
}

void ResultWriter::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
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

void ResultWriter::write_entries(int64_t first, std::span<const int64_t> rows,
                                 std::span<const double> distances, int threads) {
    const int64_t step = kept_step();
    const RowRange values{first / step, (first + std::ssize(rows)) / step};
    write_part({arrays_.size() - 2, values}, threads, [&](int64_t i) { return rows[i * step + step - 1]; });
    write_part({arrays_.size() - 1, values}, threads,
               [&](int64_t i) { return distances[i * step + step - 1]; });
}

void ResultWriter::write_numbers(int64_t first, std::span<const int64_t> numbers, int threads) {
    write_part({0, {first, first + std::ssize(numbers)}}, threads, [&](int64_t i) { return numbers[i]; });
}

void ResultWriter::read_numbers(int64_t first, std::span<int64_t> numbers) const {
    InputFile(file_->path())
        .read(state_.starts.front() + first * value_bytes, std::ssize(numbers) * value_bytes,
              reinterpret_cast<std::byte*>(numbers.data()));
}

const WriterState& ResultWriter::flush() {
    file_->flush();
    return state_;
}

void ResultWriter::keep(bool is_kept) {
    file_->keep(is_kept);
}

void ResultWriter::commit(const InputDigests& digests, int threads, Skipped skipped) {
    if (values_written_ != values()) {
        throw Error(fmt::format("{} holds {} of {} values, and is no result.", file_->path(), values_written_,
                                values()));
    }
    file_->flush();
    std::vector<ArrayPart> all;
    for (size_t i = 0; i < arrays_.size(); ++i) all.push_back({i, {0, arrays_[i].values()}});
    if (stored_sum(all, threads, {}) != state_.sum) {
        throw Error(fmt::format(
            "{} does not hold the lists that this search wrote: another program has written to it, or the "
            "file system has failed. Make sure that no other job has this output, and run again with "
            "--overwrite.",
            file_->path()));
    }
    restore_frame();
    header_.digests = digests;
    header_.skipped = skipped;
    finish_header(file_->path(), header_);
    file_->commit();
}

}  // namespace knn
