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
    edit_frame([&](const std::string& path) { starts_ = lay_out_result(path, header_); });
    partial_->reserve();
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
    // An earlier process may have ended while it added the lists, or just before the rename.
    partial_->write(0, std::array<char, signature_bytes>().data(), signature_bytes);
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

void ResultWriter::write_frame(const PartialFile& file, int64_t from) const {
    const char* bytes = frame_.data();
    for (const RowRange& stretch : frame_stretches()) {
        const int64_t skipped = std::clamp<int64_t>(from - stretch.begin, 0, stretch.size());
        file.write(stretch.begin + skipped, bytes + skipped, stretch.size() - skipped);
        bytes += stretch.size();
    }
    file.truncate(frame_stretches().back().end);
}

void ResultWriter::edit_frame(const std::function<void(const std::string& path)>& edit) {
    // HDF5 needs the signature, so it gets a file that has holes for arrays, and is no result by its name.
    const PartialFile copy(header_path(partial_->out()), {.overwrite = true, .model = partial_->path()});
    if (!frame_.empty()) write_frame(copy, 0);
    edit(copy.path());

    const InputFile edited(copy.path());
    frame_.resize(edited.stamp().bytes - values() * value_bytes);
    auto* out = reinterpret_cast<std::byte*>(frame_.data());
    for (const RowRange& stretch : frame_stretches()) {
        edited.read(stretch.begin, stretch.size(), out);
        out += stretch.size();
    }
    write_frame(*partial_, signature_bytes);
}

void ResultWriter::add_lists(int64_t entries) {
    const int64_t earlier_bytes = frame_stretches().back().end;
    header_.entries = entries;
    try {
        edit_frame([&](const std::string& path) {
            std::ranges::copy(extend_result(path, header_, arrays_.size()), std::back_inserter(starts_));
            arrays_ = header_.arrays();
        });
        partial_->reserve();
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
    header_.digests = digests;
    header_.skipped = skipped;
    edit_frame([&](const std::string& path) { finish_header(path, header_); });
    partial_->write(0, frame_.data(), signature_bytes);
    partial_->commit();
}

}  // namespace knn
