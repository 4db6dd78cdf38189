#include "storage/file/inflater.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

constexpr int64_t cursor_bytes = 48 * kibibyte;
constexpr int64_t inflated_piece_bytes = 256 * kibibyte;
constexpr int64_t first_landmark_spacing = 8 * mebibyte;
constexpr int64_t most_landmarks = 64;
/// Threads ask for consecutive pieces slightly out of order.
constexpr int64_t spare_cursors = 32;
constexpr int64_t most_fronts = 4096;

}  // namespace

class Inflater::Cursor {
public:
    Cursor(RowRange stretch, Wrapping wrapping) : unread_(stretch), wrapping_(wrapping) {
        if (inflateInit2(&stream_, wrapping == Wrapping::gzip ? 16 + MAX_WBITS : -MAX_WBITS) != Z_OK)
            throw std::bad_alloc();
    }
    Cursor(const Cursor& other)
        : unread_(other.unread_), wrapping_(other.wrapping_), offset_(other.offset_), ended_(other.ended_) {
        if (inflateCopy(&stream_, const_cast<z_stream*>(&other.stream_)) != Z_OK) throw std::bad_alloc();
    }
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor() { inflateEnd(&stream_); }

    [[nodiscard]] int64_t offset() const { return offset_; }

    /// Of at most inflated_piece_bytes. Returns fewer only at the end.
    int64_t read(const InputFile& file, int64_t bytes, std::byte* out) {
        std::vector<std::byte> input(std::min(bytes / 4 + 4 * kibibyte, unread_.size()));
        stream_.next_out = reinterpret_cast<Bytef*>(out);
        stream_.avail_out = bytes;
        stream_.avail_in = 0;
        while (stream_.avail_out > 0) {
            if (stream_.avail_in == 0) {
                stream_.avail_in = std::min(std::ssize(input), unread_.size());
                stream_.next_in = reinterpret_cast<Bytef*>(input.data());
                file.read(unread_.begin, stream_.avail_in, input.data());
                unread_.begin += stream_.avail_in;
            }
            // A gzip file may be several in a row, as bgzip and cat make it.
            if (ended_ && (stream_.avail_in == 0 || wrapping_ == Wrapping::none)) break;
            if (ended_) inflateReset(&stream_);
            const int status = inflate(&stream_, Z_NO_FLUSH);
            ended_ = status == Z_STREAM_END;
            if (status == Z_OK || ended_) continue;
            throw InputError(
                fmt::format("{} is {}. Copy or write it again.", file.path(),
                            status == Z_BUF_ERROR ? "truncated" : "damaged: it cannot be decompressed"));
        }
        unread_.begin -= stream_.avail_in;
        offset_ += bytes - stream_.avail_out;
        return bytes - stream_.avail_out;
    }

private:
    z_stream stream_{};
    RowRange unread_;
    Wrapping wrapping_;
    int64_t offset_ = 0;
    bool ended_ = false;
};

Inflater::Inflater(RowRange stretch, Wrapping wrapping, int64_t fronts)
    : stretch_(stretch),
      wrapping_(wrapping),
      fronts_(std::min(fronts, most_fronts)),
      landmark_spacing_(first_landmark_spacing) {}

Inflater::~Inflater() = default;

std::unique_ptr<Inflater::Cursor> Inflater::cursor_before(int64_t offset) {
    if (const auto exact = std::ranges::find(recent_, offset, &Cursor::offset); exact != recent_.end()) {
        std::unique_ptr<Cursor> cursor = std::move(*exact);
        recent_.erase(exact);
        return cursor;
    }
    const Cursor* best = nullptr;
    for (const auto* cursors : {&recent_, &landmarks_}) {
        for (const std::unique_ptr<Cursor>& one : *cursors) {
            if (one->offset() <= offset && (!best || one->offset() > best->offset())) best = one.get();
        }
    }
    return best ? std::make_unique<Cursor>(*best) : std::make_unique<Cursor>(stretch_, wrapping_);
}

void Inflater::leave_landmark(const Cursor& cursor) {
    if (cursor.offset() < (landmarks_.empty() ? 0 : landmarks_.back()->offset()) + landmark_spacing_) return;
    landmarks_.push_back(std::make_unique<Cursor>(cursor));
    if (std::ssize(landmarks_) < most_landmarks) return;
    for (int64_t i = 0; i < most_landmarks / 2; ++i) landmarks_[i] = std::move(landmarks_[2 * i + 1]);
    landmarks_.resize(most_landmarks / 2);
    landmark_spacing_ *= 2;
}

void Inflater::read(const InputFile& file, int64_t offset, int64_t bytes, std::byte* out) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Cursor> cursor = cursor_before(offset);
    std::vector<std::byte> skipped(std::min(offset - cursor->offset(), inflated_piece_bytes));
    while (cursor->offset() < offset + bytes) {
        const int64_t done = cursor->offset() - offset;
        const int64_t count = std::min(done < 0 ? -done : bytes - done, inflated_piece_bytes);
        if (cursor->read(file, count, done < 0 ? skipped.data() : out + done) < count)
            throw InputError(fmt::format("{} is truncated. Copy or write it again.", file.path()));
        leave_landmark(*cursor);
    }
    recent_.push_back(std::move(cursor));
    if (std::ssize(recent_) > fronts_ + spare_cursors) recent_.pop_front();
}

Inflater::Totals Inflater::measure(const InputFile& file) const {
    Cursor cursor(stretch_, wrapping_);
    std::vector<std::byte> piece(inflated_piece_bytes);
    uLong crc = 0;
    while (const int64_t count = cursor.read(file, inflated_piece_bytes, piece.data())) {
        if (wrapping_ == Wrapping::none)
            crc = crc32(crc, reinterpret_cast<const Bytef*>(piece.data()), count);
    }
    return {cursor.offset(), static_cast<uint32_t>(crc)};
}

int64_t Inflater::memory_bytes(int64_t content_bytes, int64_t fronts) {
    const int64_t landmarks = std::min(content_bytes / first_landmark_spacing, most_landmarks);
    return (std::min(fronts, most_fronts) + spare_cursors + landmarks) * cursor_bytes +
           2 * inflated_piece_bytes;
}

}  // namespace knn
