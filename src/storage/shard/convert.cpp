#include "storage/shard/convert.hpp"

#include <cstring>
#include <type_traits>

namespace knn {
namespace {

template <typename Word>
Word reversed(Word word) {
    if constexpr (sizeof word == 2) return __builtin_bswap16(word);
    if constexpr (sizeof word == 4) return __builtin_bswap32(word);
    if constexpr (sizeof word == 8) return __builtin_bswap64(word);
    return word;
}

template <typename Word>
Word load_word(const std::byte* from, bool reverse) {
    Word word{};
    std::memcpy(&word, from, sizeof word);
    return reverse ? reversed(word) : word;
}

/// Calls body() with an unsigned integer of that many bytes.
template <typename Body>
void with_word(int64_t bytes, const Body& body) {
    if (bytes == 1) return body(uint8_t{});
    if (bytes == 2) return body(uint16_t{});
    if (bytes == 4) return body(uint32_t{});
    body(uint64_t{});
}

template <typename Stored, typename Word, typename Out>
void load_as(Scalar scalar, const std::byte* from, int64_t step, std::span<Out> out) {
    const Word bias = scalar.coding == Scalar::Coding::biased ? Word{1} << (8 * sizeof(Word) - 1) : 0;
    for (int64_t i = 0; i < std::ssize(out); ++i) {
        const Word word = load_word<Word>(from + i * step, scalar.big_endian) ^ bias;
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here
        out[i] = static_cast<Out>(std::bit_cast<Stored>(word));
    }
}

template <typename Out>
void load_integers(Scalar scalar, const std::byte* from, int64_t step, std::span<Out> out) {
    if (scalar.coding == Scalar::Coding::letter) {
        for (int64_t i = 0; i < std::ssize(out); ++i)
            out[i] = from[i * step] == std::byte{'F'} ? 0 : from[i * step] == std::byte{'T'} ? 1 : 2;
        return;
    }
    with_word(scalar.bytes, [&]<typename Word>(Word) {
        if (scalar.kind == Scalar::Kind::signed_integer) {
            load_as<std::make_signed_t<Word>, Word>(scalar, from, step, out);
        } else {
            load_as<Word, Word>(scalar, from, step, out);
        }
    });
}

}  // namespace

void copy_pieces(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                 int64_t bytes) {
    const auto copy = [&](auto width) {
        for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, width);
    };
    // Single values, and h5py's automatic storage chunks, are so narrow that a call for each would dominate.
    if (from_step == bytes && to_step == bytes) {
        std::memcpy(to, from, count * bytes);
    } else if (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8) {
        with_word(bytes, [&](auto word) { copy(std::integral_constant<size_t, sizeof word>()); });
    } else if (bytes == 16) {
        copy(std::integral_constant<size_t, 16>());
    } else {
        copy(bytes);
    }
}

void copy_reversed(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                   int64_t bytes) {
    with_word(bytes, [&]<typename Word>(Word) {
        for (int64_t i = 0; i < count; ++i) {
            const auto word = load_word<Word>(from + i * from_step, true);
            std::memcpy(to + i * to_step, &word, sizeof word);
        }
    });
}

void load_values(Scalar scalar, const std::byte* from, int64_t step, std::span<double> out) {
    if (scalar.kind != Scalar::Kind::real) return load_integers(scalar, from, step, out);
    if (scalar.bytes == 8) return load_as<double, uint64_t>(scalar, from, step, out);
    if (scalar.bytes == 4) return load_as<float, uint32_t>(scalar, from, step, out);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
        const auto bits = load_word<uint16_t>(from + i * step, scalar.big_endian);
        if (scalar.coding == Scalar::Coding::bfloat16) {
            out[i] = std::bit_cast<float>(uint32_t{bits} << 16U);
        } else {
            widen(reinterpret_cast<const std::byte*>(&bits), ElementType::float16, out.subspan(i, 1));
        }
    }
}

void load_values(Scalar scalar, const std::byte* from, int64_t step, std::span<int64_t> out) {
    load_integers(scalar, from, step, out);
}

}  // namespace knn
