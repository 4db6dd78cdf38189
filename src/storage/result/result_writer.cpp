#include "storage/result/result_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/error.hpp"
#include "core/units.hpp"
#include "storage/checkpoint/checkpoint.hpp"
#include "storage/file/output_path.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/result/result_layout.hpp"

namespace knn {
namespace {

/// HDF5's, at the start of the file.
constexpr int64_t signature_bytes = 8;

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
    constexpr int64_t value_bytes = ArrayWriter::value_bytes;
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

ResultWriter::ResultWriter(const std::shared_ptr<PartialFile>& file, ResultHeader header)
    : ArrayWriter(file, std::move(header), {}), partial_(file) {
    starts_ = lay_out_result(partial_->path(), header_);
    take_frame();
}

ResultWriter::ResultWriter(const std::shared_ptr<PartialFile>& file, ResultHeader header, WriterState state,
                           std::span<const ArrayPart> finished, const std::function<void()>& poll)
    : ArrayWriter(file, std::move(header), std::move(state.starts)),
      partial_(file),
      frame_(std::move(state.frame)) {
    tally_.sum = state.sum;
    const auto refusal = [&](std::string_view fault) {
        return CannotResume(fmt::format("{} {}", partial_->path(), fault));
    };
    const std::optional<uint64_t> sum = stored_sum(finished, 1, poll);
    if (!sum) throw refusal("is truncated");
    for (const ArrayPart& part : finished) tally_.values += part.values.size();
    const bool has_room =
        std::ranges::all_of(frame_stretches(), [](RowRange stretch) { return stretch.size() >= 0; });
    if (sum != tally_.sum || !has_room)
        throw refusal("is damaged, or not the file that its checkpoint describes");
    // An earlier process may have ended while it added the lists.
    partial_->truncate(frame_stretches().back().end);
    // A copy of the file may have holes.
    partial_->reserve();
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
        held.push_back({starts_[i], starts_[i] + arrays_[i].values() * value_bytes});
    std::ranges::sort(held, {}, &RowRange::begin);
    const int64_t end = std::ssize(frame_) + values() * value_bytes;
    std::vector<RowRange> stretches{{0, end}};
    for (const RowRange& bytes : held) {
        stretches.back().end = bytes.begin;
        stretches.push_back({bytes.end, end});
    }
    return stretches;
}

void ResultWriter::take_frame() {
    const InputFile laid_out(partial_->path());
    frame_.resize(laid_out.stamp().bytes - values() * value_bytes);
    auto* out = reinterpret_cast<std::byte*>(frame_.data());
    for (const RowRange& stretch : frame_stretches()) {
        laid_out.read(stretch.begin, stretch.size(), out);
        out += stretch.size();
    }
    constexpr std::array<char, signature_bytes> blank{};
    partial_->write(0, blank.data(), signature_bytes);
    partial_->reserve();
}

void ResultWriter::restore_frame() {
    // All of it, in case an earlier process was killed while HDF5 changed the file.
    const char* bytes = frame_.data();
    for (const RowRange& stretch : frame_stretches()) {
        partial_->write(stretch.begin, bytes, stretch.size());
        bytes += stretch.size();
    }
    partial_->truncate(frame_stretches().back().end);
}

void ResultWriter::add_lists(int64_t entries) {
    const int64_t earlier_bytes = frame_stretches().back().end;
    // HDF5 opens the file by its name, which must still be ours.
    partial_->flush();
    restore_frame();
    header_.entries = entries;
    try {
        std::ranges::copy(extend_result(partial_->path(), header_, arrays_.size()),
                          std::back_inserter(starts_));
        arrays_ = header_.arrays();
        take_frame();
    } catch (const Error&) {
        // A checkpoint may keep the file, which must then not keep the disk full.
        partial_->truncate(earlier_bytes);
        throw;
    }
}

void ResultWriter::add(Tally tally) {
    tally_.sum += tally.sum;
    tally_.values += tally.values;
}

WriterState ResultWriter::flush() const {
    partial_->flush();
    return {starts_, tally_.sum, frame_};
}

void ResultWriter::keep(bool is_kept) {
    partial_->keep(is_kept);
}

void ResultWriter::commit(const InputDigests& digests, int threads, Skipped skipped,
                          std::optional<uint64_t> stored) {
    if (tally_.values != values()) {
        throw Error(fmt::format("{} holds {} of {} values, and is no result.", partial_->path(),
                                tally_.values, values()));
    }
    partial_->flush();
    if ((stored ? *stored : read_back(0, 1, threads)) != tally_.sum) {
        throw Error(fmt::format(
            "{} does not hold the lists that this search wrote: another program has written to it, or the "
            "file system has failed. Make sure that no other job has this output, and run again with "
            "--overwrite.",
            partial_->path()));
    }
    restore_frame();
    header_.digests = digests;
    header_.skipped = skipped;
    finish_header(partial_->path(), header_);
    partial_->commit();
}

}  // namespace knn
