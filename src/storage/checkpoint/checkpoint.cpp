#include "storage/checkpoint/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/merge.hpp"
#include "core/units.hpp"
#include "storage/file/checksum.hpp"
#include "storage/file/partial_file.hpp"

namespace knn {
namespace {

static_assert(std::endian::native == std::endian::little, "the format's numbers are little-endian");
static_assert(sizeof(Neighbor) == 16, "an entry is a float64 key and an int64 row");

constexpr std::string_view magic = "KNNCKPT\n";
constexpr int64_t number_bytes = sizeof(int64_t);
constexpr int64_t stored_entry_bytes = sizeof(Neighbor);
/// The magic, the version and the length of the body.
constexpr int64_t preamble_bytes = 3 * number_bytes;
constexpr int64_t checked_piece_entries = mebibyte / stored_entry_bytes;

/// Thrown where bytes are not what a writer of this format leaves.
struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
};

void require(bool condition, const char* otherwise = "its header is malformed") {
    if (!condition) throw Damage(otherwise);
}

void put(std::string& bytes, int64_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put(std::string& bytes, RowRange range) {
    put(bytes, range.begin);
    put(bytes, range.end);
}

void put(std::string& bytes, std::string_view text) {
    put(bytes, std::ssize(text));
    bytes += text;
}

void put(std::string& bytes, const std::vector<int64_t>& numbers) {
    put(bytes, std::ssize(numbers));
    for (const int64_t number : numbers) put(bytes, number);
}

class FieldReader {
public:
    explicit FieldReader(std::string_view bytes) : bytes_(bytes) {}

    [[nodiscard]] bool at_end() const { return bytes_.empty(); }

    int64_t number() {
        int64_t value = 0;
        std::memcpy(&value, take(number_bytes).data(), sizeof value);
        return value;
    }

    std::string_view text() { return take(number()); }

    std::vector<int64_t> numbers() {
        std::vector<int64_t> values;
        for (const int64_t count = number(); std::ssize(values) < count;) values.push_back(number());
        return values;
    }

    /// A range that is not empty, and starts at `least` or later.
    RowRange range(int64_t least) {
        const RowRange value{number(), number()};
        require(least <= value.begin && value.begin < value.end);
        return value;
    }

private:
    std::string_view take(int64_t count) {
        require(0 <= count && count <= std::ssize(bytes_));
        const std::string_view taken = bytes_.substr(0, count);
        bytes_.remove_prefix(count);
        return taken;
    }

    std::string_view bytes_;
};

std::string encode_header(const CheckpointHeader& header) {
    std::string body;
    put(body, header.fingerprint);
    put(body, header.k);
    if (header.front) put(body, std::ssize(header.partial.starts));
    for (const int64_t start : header.partial.starts) put(body, start);
    put(body, std::bit_cast<int64_t>(header.partial.sum));
    put(body, header.partial.frame);
    put(body, encode_work(header.work));
    put(body, header.inputs.stamps);
    put(body, header.inputs.train_blocks);
    put(body, header.inputs.query_blocks);
    if (const std::optional<Front>& front = header.front) {
        for (const int64_t number :
             {front->answered, front->skipped_queries, front->counted, front->counted_entries,
              front->filled_entries, std::bit_cast<int64_t>(front->last.key), front->last.row,
              header.parents})
            put(body, number);
    }

    std::string bytes(magic);
    put(bytes, header.front ? checkpoint_format_version : 2);
    put(bytes, body);
    put(bytes, int64_t{crc32_of(std::as_bytes(std::span(bytes)))});
    return bytes;
}

CheckpointHeader decode_body(std::string_view body, int64_t version) {
    FieldReader decoder(body);
    CheckpointHeader header;
    header.fingerprint = decoder.text();
    header.k = decoder.number();
    header.partial.starts =
        version >= 3 ? decoder.numbers() : std::vector{decoder.number(), decoder.number()};
    header.partial.sum = std::bit_cast<uint64_t>(decoder.number());
    header.partial.frame = decoder.text();
    header.work = decode_work(decoder.text());
    if (version >= 2) header.inputs = {std::string(decoder.text()), decoder.numbers(), decoder.numbers()};
    if (version >= 3) {
        header.front = {decoder.number(), decoder.number(),
                        decoder.number(), decoder.number(),
                        decoder.number(), {std::bit_cast<double>(decoder.number()), decoder.number()}};
        header.parents = decoder.number();
    }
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
    return FieldReader(read_bytes(file, offset, number_bytes)).number();
}

}  // namespace

std::string encode_work(std::span<const WorkItem> work) {
    std::string bytes;
    for (const WorkItem& item : work) {
        put(bytes, item.queries);
        put(bytes, int64_t{item.has_lists ? 1 : 0});
        put(bytes, std::ssize(item.rows_left));
        for (const RowRange& rows : item.rows_left) put(bytes, rows);
    }
    return bytes;
}

std::vector<WorkItem> decode_work(std::string_view bytes) {
    std::vector<WorkItem> work;
    for (FieldReader decoder(bytes); !decoder.at_end();) {
        WorkItem item{decoder.range(work.empty() ? 0 : work.back().queries.end)};
        item.has_lists = decoder.number() != 0;
        const int64_t ranges = decoder.number();
        require(ranges >= 1);
        while (std::ssize(item.rows_left) < ranges) {
            item.rows_left.push_back(decoder.range(item.rows_left.empty() ? 0 : item.rows_left.back().end));
        }
        work.push_back(std::move(item));
    }
    return work;
}

CannotResume::CannotResume(const std::string& fault)
    : InputError(fmt::format(
          "cannot resume: {}. Put that right, or pass --overwrite to discard the saved work and start again.",
          fault)),
      fault_(fault) {}

Checkpoint::Checkpoint(const std::string& path) : file_(std::make_unique<InputFile>(path)) {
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
    }
}

void Checkpoint::read_header() {
    const std::string prefix = read_bytes(*file_, 0, preamble_bytes);
    require(prefix.starts_with(magic), "it does not start as a checkpoint does");
    FieldReader decoder(std::string_view(prefix).substr(magic.size()));
    const int64_t version = decoder.number();
    if (version < 1 || version > checkpoint_format_version) {
        throw CannotResume(
            fmt::format("the checkpoint {} has format version {}, and this knn_mpi reads up to {}",
                        file_->path(), version, checkpoint_format_version));
    }
    // The length is believed only once the checksum holds, since a wrong one could exhaust the memory.
    const int64_t body_bytes = decoder.number();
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

Checkpoint::Checkpoint(const std::string& path, CheckpointHeader header,
                       std::span<const Neighbor> first_lists, const Checkpoint* earlier,
                       const std::string& model)
    : header_(std::move(header)) {
    write(path, model, [&](const Appender& append) {
        append(std::as_bytes(first_lists));
        for (const WorkItem& item : std::span(header_.work).subspan(first_lists.empty() ? 0 : 1)) {
            if (!item.has_lists) continue;
            earlier->read_lists(item.queries,
                                [&](std::span<const Neighbor> piece) { append(std::as_bytes(piece)); });
        }
    });
}

Checkpoint::Checkpoint(const std::string& path, CheckpointHeader header, std::span<const int64_t> parents,
                       const std::string& model)
    : header_(std::move(header)) {
    header_.parents = std::ssize(parents);
    write(path, model, [&](const Appender& append) { append(std::as_bytes(parents)); });
}

void Checkpoint::write(const std::string& path, const std::string& model,
                       const std::function<void(const Appender&)>& append_all) {
    PartialFile file(path, {.overwrite = true, .model = model});
    const std::string start = encode_header(header_);
    file.write(0, start.data(), std::ssize(start));
    lists_offset_ = std::ssize(start);

    int64_t offset = lists_offset_;
    uint32_t crc = 0;
    append_all([&](std::span<const std::byte> all) {
        for (int64_t begin = 0; begin < std::ssize(all); begin += mebibyte) {
            const std::span bytes = all.subspan(begin, std::min(mebibyte, std::ssize(all) - begin));
            crc = crc32_of(bytes, crc);
            file.write(offset, bytes.data(), std::ssize(bytes));
            offset += std::ssize(bytes);
            // The disk works while the rest is summed and copied.
            if (offset / (64 * mebibyte) != (offset - std::ssize(bytes)) / (64 * mebibyte))
                file.start_flush();
        }
    });
    const int64_t checksum = crc;
    file.write(offset, &checksum, number_bytes);
    // Before the rename, which proves that it is ours. Afterwards another job's could be at the path.
    file_ = std::make_unique<InputFile>(file.path());
    file.commit(PartialFile::OnFailure::remove);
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
