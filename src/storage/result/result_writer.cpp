#include "storage/result/result_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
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
constexpr int64_t entry_bytes = 2 * value_bytes;
constexpr int64_t piece_entries = mebibyte / value_bytes;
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
    if (header.queries() > most / entry_bytes / std::max<int64_t>(header.question.k, 1)) return most;
    return header.queries() * header.question.k * entry_bytes + 24 * kibibyte +
           name_bytes(header.train.files) + (header.query ? name_bytes(header.query->files) : 0) +
           name_bytes(header.other_inputs) + 2 * std::ssize(header.read_options.columns.text()) +
           value_bytes * std::ssize(header.question.box);
}

ResultWriter::ResultWriter(const std::string& out, const ResultHeader& header, bool overwrite,
                           std::span<const std::string> inputs)
    : ResultWriter(claim(out, header, overwrite, inputs), header) {}

ResultWriter::ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header)
    : header_(std::move(header)), file_(std::move(file)) {
    const ListOffsets offsets = lay_out_result(file_->path(), header_);
    state_ = {offsets.neighbors, offsets.distances};
    const InputFile laid_out(file_->path());
    state_.frame.resize(laid_out.stamp().bytes - 2 * dataset_bytes());
    auto* out = reinterpret_cast<std::byte*>(state_.frame.data());
    for (const RowRange& stretch : frame_stretches()) {
        laid_out.read(stretch.begin, stretch.size(), out);
        out += stretch.size();
    }
    constexpr std::array<char, signature_bytes> blank{};
    file_->write(0, blank.data(), signature_bytes);
    file_->reserve();
}

ResultWriter::ResultWriter(std::shared_ptr<PartialFile> file, ResultHeader header, WriterState state,
                           std::span<const RowRange> finished, const std::function<void()>& poll)
    : header_(std::move(header)), file_(std::move(file)), state_(std::move(state)) {
    const auto refusal = [&](std::string_view fault) {
        return CannotResume(fmt::format("{} {}", file_->path(), fault));
    };
    const std::optional<uint64_t> sum = stored_sum(finished, 1, poll);
    if (!sum) throw refusal("is truncated");
    for (const RowRange& queries : finished) queries_written_ += queries.size();
    const bool has_room =
        std::ranges::all_of(frame_stretches(), [](RowRange stretch) { return stretch.size() >= 0; });
    if (sum != state_.lists_sum || !has_room)
        throw refusal("is damaged, or not the file that its checkpoint describes");
    // A copy of the file may have holes.
    file_->reserve();
}

ResultWriter::~ResultWriter() = default;

int64_t ResultWriter::dataset_bytes() const {
    return header_.queries() * header_.question.k * value_bytes;
}

std::array<RowRange, 3> ResultWriter::frame_stretches() const {
    const int64_t first = std::min(state_.neighbors_offset, state_.distances_offset);
    const int64_t second = std::max(state_.neighbors_offset, state_.distances_offset);
    const int64_t bytes = dataset_bytes();
    return {{{0, first}, {first + bytes, second}, {second + bytes, std::ssize(state_.frame) + 2 * bytes}}};
}

std::optional<uint64_t> ResultWriter::stored_sum(std::span<const RowRange> queries, int threads,
                                                 const std::function<void()>& poll) const {
    // Opened anew, which makes NFS look for what other nodes have written.
    const InputFile stored(file_->path());
    const std::array starts{state_.neighbors_offset, state_.distances_offset};
    for (const int64_t start : starts) {
        if (start < 0 || start > stored.stamp().bytes - dataset_bytes()) return std::nullopt;
    }
    constexpr int64_t checked_entries = 128 * kibibyte / value_bytes;
    std::atomic<uint64_t> sum = 0;
    const int64_t k = header_.question.k;
    for (const RowRange& range : queries) {
        parallel_ranges(threads, range.size() * k, checked_entries, [&](RowRange entries) {
            if (poll) poll();
            std::vector<uint64_t> piece(entries.size());
            for (const int64_t start : starts) {
                const int64_t offset = start + (range.begin * k + entries.begin) * value_bytes;
                stored.read(offset, entries.size() * value_bytes, reinterpret_cast<std::byte*>(piece.data()));
                sum += sum_of_words(piece, offset);
            }
        });
    }
    return sum;
}

void ResultWriter::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    const Question& question = header_.question;
    const int64_t entries = std::ssize(lists);
    if (queries.begin < 0 || queries.end > header_.queries() || entries != queries.size() * question.k) {
        throw Error(fmt::format("{} entries for queries {} to {} do not fit {}.", entries, queries.begin,
                                queries.end, file_->path()));
    }
    const int64_t parts =
        std::min({int64_t{std::max(threads, 1)}, most_writing_threads, divide_up(entries, piece_entries)});
    std::atomic<uint64_t> sum = 0;
    parallel_for(threads, parts, [&](int64_t index, int /*thread*/) {
        const RowRange part = even_part({0, entries}, parts, index);
        std::vector<uint64_t> buffer(std::min(piece_entries, part.size()));
        const auto write_column = [&](int64_t start, auto value_of) {
            for (int64_t begin = part.begin; begin < part.end; begin += piece_entries) {
                const std::span piece(buffer.data(), std::min(piece_entries, part.end - begin));
                std::ranges::transform(
                    lists.subspan(begin, piece.size()), piece.begin(),
                    [&](const Neighbor& entry) { return std::bit_cast<uint64_t>(value_of(entry)); });
                const int64_t offset = start + (queries.begin * question.k + begin) * value_bytes;
                sum += sum_of_words(piece, offset);
                file_->write(offset, piece.data(), std::ssize(piece) * value_bytes);
            }
        };
        write_column(state_.neighbors_offset, [](const Neighbor& entry) { return entry.row; });
        write_column(state_.distances_offset,
                     [&](const Neighbor& entry) { return distance_of_key(question.metric, entry.key); });
    });
    if (entries >= piece_entries) file_->start_flush();
    state_.lists_sum += sum;
    queries_written_ += queries.size();
}

const WriterState& ResultWriter::flush() {
    file_->flush();
    return state_;
}

void ResultWriter::keep(bool is_kept) {
    file_->keep(is_kept);
}

void ResultWriter::commit(const InputDigests& digests, int threads) {
    if (queries_written_ != header_.queries()) {
        throw Error(fmt::format("{} holds {} of {} lists, and is no result.", file_->path(), queries_written_,
                                header_.queries()));
    }
    file_->flush();
    if (stored_sum(std::array{RowRange{0, header_.queries()}}, threads, {}) != state_.lists_sum) {
        throw Error(fmt::format(
            "{} does not hold the lists that this search wrote: another program has written to it, or the "
            "file system has failed. Make sure that no other job has this output, and run again with "
            "--overwrite.",
            file_->path()));
    }
    // All of the frame, in case an earlier process was killed while it finished the header.
    const char* bytes = state_.frame.data();
    for (const RowRange& stretch : frame_stretches()) {
        file_->write(stretch.begin, bytes, stretch.size());
        bytes += stretch.size();
    }
    file_->truncate(frame_stretches().back().end);
    header_.digests = digests;
    finish_header(file_->path(), header_);
    file_->commit();
}

}  // namespace knn
