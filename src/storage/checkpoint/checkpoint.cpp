#include "storage/checkpoint/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/encoding.hpp"
#include "core/merge.hpp"
#include "core/units.hpp"
#include "storage/file/checksum.hpp"

namespace knn {

static auto encoded_members(Front& front) {
    return std::tie(front.answered, front.skipped_queries, front.counted, front.counted_entries,
                    front.filled_entries, front.last);
}

namespace {

static_assert(std::endian::native == std::endian::little, "the format's numbers are little-endian");
static_assert(sizeof(RowRange) == 16, "a range is two int64");
static_assert(sizeof(Neighbor) == 16, "an entry is a float64 key and an int64 row");

constexpr std::string_view magic = "KNNCKPT\n";
constexpr int64_t number_bytes = sizeof(int64_t);
constexpr int64_t stored_entry_bytes = sizeof(Neighbor);
/// The magic, the version and the length of the body.
constexpr int64_t preamble_bytes = 3 * number_bytes;
constexpr int64_t checked_piece_entries = mebibyte / stored_entry_bytes;

constexpr const char* malformed_header = "its header is malformed";

/// Thrown where bytes are not what a writer of this format leaves.
struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
};

void require(bool condition, const char* otherwise = malformed_header) {
    if (!condition) throw Damage(otherwise);
}

/// Of a range that is not empty, and starts at `least` or later. Returns its end.
int64_t checked_end(RowRange range, int64_t least) {
    require(least <= range.begin && range.begin < range.end);
    return range.end;
}

std::string encode_header(const CheckpointHeader& header) {
    const WriterState& partial = header.partial;
    const InputRecord& inputs = header.inputs;
    std::string body = encode(header.fingerprint, header.k);
    body += header.front ? encode(partial.starts) : encode(partial.starts.at(0), partial.starts.at(1));
    body += encode(partial.sum, partial.frame, encode_work(header.work));
    body += encode(inputs.stamps, inputs.train_blocks, inputs.query_blocks);
    if (header.front) body += encode(*header.front, header.parents);

    const int64_t version = header.front ? checkpoint_format_version : 2;
    const std::string bytes = std::string(magic) + encode(version, body);
    return bytes + encode(int64_t{crc32_of(std::as_bytes(std::span(bytes)))});
}

CheckpointHeader decode_body(std::string_view body, int64_t version) {
    Decoder decoder(body);
    CheckpointHeader header;
    WriterState& partial = header.partial;
    InputRecord& inputs = header.inputs;
    decoder.read(header.fingerprint, header.k);
    partial.starts = version >= 3 ? decoder.next<std::vector<int64_t>>()
                                  : std::vector{decoder.next<int64_t>(), decoder.next<int64_t>()};
    decoder.read(partial.sum, partial.frame);
    header.work = decode_work(decoder.next<std::string>());
    if (version >= 2) decoder.read(inputs.stamps, inputs.train_blocks, inputs.query_blocks);
    if (version >= 3) decoder.read(header.front.emplace(), header.parents);
    require(decoder.at_end() && header.k >= 1 && header.parents >= 0 &&
            header.work.empty() == header.front.has_value());
    return header;
}

std::string read_bytes(const InputFile& file, int64_t offset, int64_t count) {
    require(0 <= count && count <= file.stamp().bytes - offset, "it is truncated");
    std::string bytes(count, '\0');
    file.read(offset, count, reinterpret_cast<std::byte*>(bytes.data()));
    return bytes;
}

int64_t read_number(const InputFile& file, int64_t offset) {
    return decode<int64_t>(read_bytes(file, offset, number_bytes));
}

}  // namespace

std::string encode_work(std::span<const WorkItem> work) {
    std::string bytes;
    for (const WorkItem& item : work) bytes += encode(item.queries, int64_t{item.has_lists}, item.rows_left);
    return bytes;
}

std::vector<WorkItem> decode_work(std::string_view bytes) {
    std::vector<WorkItem> work;
    int64_t queries_end = 0;
    for (Decoder decoder(bytes); !decoder.at_end();) {
        WorkItem& item = work.emplace_back();
        int64_t has_lists = 0;
        decoder.read(item.queries, has_lists, item.rows_left);
        item.has_lists = has_lists != 0;
        queries_end = checked_end(item.queries, queries_end);
        require(!item.rows_left.empty());
        int64_t rows_end = 0;
        for (const RowRange rows : item.rows_left) rows_end = checked_end(rows, rows_end);
    }
    return work;
}

CannotResume::CannotResume(const std::string& fault)
    : InputError(fmt::format(
          "cannot resume: {}. Put that right, or pass --overwrite to discard the saved work and start again.",
          fault)),
      fault_(fault) {}

Checkpoint::Checkpoint(const std::string& path) : path_(path), file_(std::make_unique<InputFile>(path)) {
    try {
        read_header();
        int64_t left_bytes = file_->stamp().bytes - lists_offset_ - number_bytes;
        uint32_t crc = 0;
        for (const WorkItem& item : header_.work) {
            if (!item.has_lists) continue;
            require(item.queries.size() <= left_bytes / stored_entry_bytes / header_.k, "it is truncated");
            left_bytes -= item.queries.size() * header_.k * stored_entry_bytes;
            read_lists(item.queries,
                       [&](std::span<const Neighbor> piece) { crc = crc32_of(std::as_bytes(piece), crc); });
        }
        require(header_.parents <= left_bytes / number_bytes, "it is truncated");
        left_bytes -= header_.parents * number_bytes;
        for (int64_t first = 0; first < header_.parents; first += checked_piece_entries) {
            std::vector<int64_t> piece(std::min(checked_piece_entries, header_.parents - first));
            read_parents(first, piece);
            crc = crc32_of(std::as_bytes(std::span(piece)), crc);
        }
        require(left_bytes == 0, "it has the wrong length");
        require(read_number(*file_, file_->stamp().bytes - number_bytes) == crc,
                "its lists fail their checksum");
    } catch (const Damage& damage) {
        throw CannotResume(fmt::format("the checkpoint {} is damaged: {}", path, damage.what()));
    } catch (const EncodingError&) {
        throw CannotResume(fmt::format("the checkpoint {} is damaged: {}", path, malformed_header));
    }
}

void Checkpoint::read_header() {
    const std::string prefix = read_bytes(*file_, 0, preamble_bytes);
    require(prefix.starts_with(magic), "it does not start as a checkpoint does");
    Decoder decoder(std::string_view(prefix).substr(magic.size()));
    const auto version = decoder.next<int64_t>();
    if (version < 1 || version > checkpoint_format_version) {
        throw CannotResume(
            fmt::format("the checkpoint {} has format version {}, and this knn_mpi reads up to {}",
                        file_->path(), version, checkpoint_format_version));
    }
    // The length is believed only once the checksum holds, since a wrong one could exhaust the memory.
    const auto body_bytes = decoder.next<int64_t>();
    require(0 <= body_bytes && body_bytes <= file_->stamp().bytes, "it is truncated");
    const int64_t end = preamble_bytes + body_bytes;
    uint32_t crc = 0;
    for (int64_t offset = 0; offset < end; offset += mebibyte) {
        const std::string piece = read_bytes(*file_, offset, std::min(mebibyte, end - offset));
        crc = crc32_of(std::as_bytes(std::span(piece)), crc);
    }
    require(read_number(*file_, end) == crc, "its header fails its checksum");
    header_ = decode_body(read_bytes(*file_, preamble_bytes, body_bytes), version);
    lists_offset_ = end + number_bytes;
}

Checkpoint::Checkpoint(const FileName& name) : path_(name.path), file_(std::make_unique<InputFile>(path_)) {
    if (file_->stamp().inode != name.inode) throw_replaced(path_);
    read_header();
}

void CheckedBytes::append(CheckedBytes next) {
    crc = static_cast<uint32_t>(crc32_combine(crc, next.crc, next.bytes));
    bytes += next.bytes;
}

CheckedBytes write_checked(const WritableFile& file, int64_t offset, std::span<const std::byte> bytes) {
    CheckedBytes done;
    while (done.bytes < std::ssize(bytes)) {
        const std::span piece = bytes.subspan(done.bytes, std::min(mebibyte, std::ssize(bytes) - done.bytes));
        file.write(offset + done.bytes, piece.data(), std::ssize(piece));
        done = {done.bytes + std::ssize(piece), crc32_of(piece, done.crc)};
        // The disk works while the rest is summed and copied.
        if (done.bytes % (64 * mebibyte) == 0) file.start_flush();
    }
    return done;
}

CheckpointDraft::CheckpointDraft(std::string path, CheckpointHeader header, const std::string& model)
    : made_(new Checkpoint), file_(path, {.overwrite = true, .model = model}) {
    const std::string start = encode_header(header);
    file_.write(0, start.data(), std::ssize(start));
    made_->header_ = std::move(header);
    made_->lists_offset_ = std::ssize(start);
    made_->path_ = std::move(path);
}

std::unique_ptr<Checkpoint> CheckpointDraft::finish(CheckedBytes written, const Checkpoint* earlier) {
    int64_t bytes = 0;
    for (const WorkItem& item : made_->header_.work) {
        if (item.has_lists) bytes += item.queries.size() * made_->header_.k * stored_entry_bytes;
        if (bytes <= written.bytes) continue;
        earlier->read_lists(item.queries, [&](std::span<const Neighbor> piece) {
            written.append(write_checked(file_, offset() + written.bytes, std::as_bytes(piece)));
        });
    }
    const int64_t checksum = written.crc;
    file_.write(offset() + written.bytes, &checksum, number_bytes);
    // Before the rename, which proves that it is ours. Afterwards another job's could be at the path.
    made_->file_ = std::make_unique<InputFile>(file_.path());
    file_.commit(PartialFile::OnFailure::remove);
    return std::move(made_);
}

void Checkpoint::read_lists(RowRange queries, const PieceUser& use) const {
    int64_t lists_before = 0;
    for (const WorkItem& item : header_.work) {
        if (!item.has_lists) continue;
        if (queries.begin < item.queries.begin || queries.end > item.queries.end) {
            lists_before += item.queries.size();
            continue;
        }
        const int64_t first_entry = (lists_before + queries.begin - item.queries.begin) * header_.k;
        const int64_t entries = queries.size() * header_.k;
        std::vector<Neighbor> piece;
        for (int64_t done = 0; done < entries; done += checked_piece_entries) {
            piece.resize(std::min(checked_piece_entries, entries - done));
            file_->read(lists_offset_ + (first_entry + done) * stored_entry_bytes,
                        std::ssize(piece) * stored_entry_bytes, reinterpret_cast<std::byte*>(piece.data()));
            use(piece);
        }
        return;
    }
    throw Error(fmt::format("{} has no lists for queries {} to {}. Please report this as a bug.",
                            file_->path(), queries.begin, queries.end));
}

void Checkpoint::read_parents(int64_t first, std::span<int64_t> parents) const {
    file_->read(lists_offset_ + first * number_bytes, std::ssize(parents) * number_bytes,
                reinterpret_cast<std::byte*>(parents.data()));
}

void Checkpoint::read_limits(RowRange queries, std::span<Neighbor> limits) const {
    const auto k = static_cast<size_t>(header_.k);
    size_t done = 0;
    read_lists(queries, [&](std::span<const Neighbor> piece) {
        for (size_t i = k - 1 - done % k; i < piece.size(); i += k) limits[(done + i) / k] = piece[i];
        done += piece.size();
    });
}

void Checkpoint::merge_stored(RowRange queries, std::span<Neighbor> lists) const {
    const auto k = static_cast<size_t>(header_.k);
    size_t done = 0;
    read_lists(queries, [&](std::span<const Neighbor> piece) {
        while (!piece.empty()) {
            const size_t count = std::min(piece.size(), k - done % k);
            merge_into(lists.subspan(done / k * k, k), piece.first(count));
            piece = piece.subspan(count);
            done += count;
        }
    });
}

}  // namespace knn
