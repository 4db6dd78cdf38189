#include "storage/input/hdf5/chunk_decoder.hpp"

#include <zlib.h>
#undef zlib_version  // an old alias, which hides our function

#include <cstring>

#include "storage/hdf5/lzf.hpp"
#include "storage/hdf5/versions.hpp"

namespace knn::hdf5 {
namespace {

constexpr size_t checksum_bytes = 4;

bool inflate_bytes(Bytes& bytes, size_t most_bytes) {
    Bytes out(most_bytes);
    uLongf size = out.size();
    const int status = uncompress(reinterpret_cast<Bytef*>(out.data()), &size,
                                  reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    out.shrink_to(size);
    bytes = std::move(out);
    return status == Z_OK;
}

bool expand_lzf(Bytes& bytes, size_t most_bytes) {
    Bytes out(most_bytes);
    out.shrink_to(decompress_lzf({bytes.data(), bytes.size()}, {out.data(), out.size()}));
    bytes = std::move(out);
    return bytes.size() > 0;
}

/// With the width a constant, the compiler turns this into vector shuffles.
template <typename Width>
void interleave(const std::byte* __restrict planes, std::byte* __restrict out, size_t count, Width width) {
    for (size_t i = 0; i < count; ++i) {
        for (size_t plane = 0; plane < width; ++plane) out[i * width + plane] = planes[plane * count + i];
    }
}

void unshuffle(Bytes& bytes, size_t width) {
    if (width <= 1) return;
    Bytes out(bytes.size());
    const size_t count = bytes.size() / width;
    if (width == 2) {
        interleave(bytes.data(), out.data(), count, std::integral_constant<size_t, 2>());
    } else if (width == 4) {
        interleave(bytes.data(), out.data(), count, std::integral_constant<size_t, 4>());
    } else if (width == 8) {
        interleave(bytes.data(), out.data(), count, std::integral_constant<size_t, 8>());
    } else {
        interleave(bytes.data(), out.data(), count, width);
    }
    std::memcpy(out.data() + count * width, bytes.data() + count * width, bytes.size() % width);
    bytes = std::move(out);
}

/// HDF5's Fletcher checksum: big-endian 16-bit words, summed with an end-around carry.
uint32_t fletcher32(const uint8_t* data, size_t size) {
    const auto fold = [](uint64_t sum) {
        while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
        return sum;
    };
    constexpr size_t block_bytes = 1U << 16U;
    uint64_t low = 0;
    uint64_t high = 0;
    for (size_t begin = 0; begin < size; begin += block_bytes) {
        const size_t end = std::min(size, begin + block_bytes);
        for (size_t i = begin; i < end; i += 2) {
            low += data[i] * 256U + (i + 1 < end ? data[i + 1] : 0U);
            high += low;
        }
        low = fold(low);
        high = fold(high);
    }
    return static_cast<uint32_t>(high << 16U | low);
}

bool strip_checksum(Bytes& bytes) {
    if (bytes.size() < checksum_bytes) return false;
    bytes.shrink_to(bytes.size() - checksum_bytes);
    const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
    uint32_t stored = 0;
    for (size_t i = 0; i < checksum_bytes; ++i) stored |= uint32_t{data[bytes.size() + i]} << (8 * i);
    const uint32_t sum = fletcher32(data, bytes.size());
    // HDF5 before 1.6.3 swapped the bytes of each half, and the library still accepts that.
    return stored == sum || stored == ((sum & 0x00ff00ffU) << 8U | (sum & 0xff00ff00U) >> 8U);
}

}  // namespace

bool can_decode(const std::vector<Filter>& filters) {
    const auto count = [&](H5Z_filter_t id) { return std::ranges::count(filters, id, &Filter::id); };
    const auto compressors = count(H5Z_FILTER_DEFLATE) + (has_lzf() ? count(lzf_filter) : 0);
    const auto known = compressors + count(H5Z_FILTER_SHUFFLE) + count(H5Z_FILTER_FLETCHER32);
    // The size between two rounds of compression would be unknown.
    return known > 0 && known == std::ssize(filters) && compressors <= 1;
}

std::optional<Bytes> decode_chunk(Bytes stored, const std::vector<Filter>& filters, uint32_t skipped,
                                  size_t decoded_bytes) {
    for (size_t i = filters.size(); i-- > 0;) {
        if ((skipped >> i & 1U) != 0) continue;
        if (filters[i].id == H5Z_FILTER_SHUFFLE) {
            unshuffle(stored, filters[i].first_parameter);
        } else if (filters[i].id == H5Z_FILTER_FLETCHER32) {
            if (!strip_checksum(stored)) return std::nullopt;
        } else {
            const auto expand = filters[i].id == lzf_filter ? expand_lzf : inflate_bytes;
            if (!expand(stored, decoded_bytes + i * checksum_bytes))
                return std::nullopt;  // netCDF sums first
        }
    }
    if (stored.size() != decoded_bytes) return std::nullopt;
    return stored;
}

}  // namespace knn::hdf5

std::string knn::zlib_version() {
    return zlibVersion();
}
