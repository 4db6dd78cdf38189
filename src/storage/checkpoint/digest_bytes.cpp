// Every input passes through here at the speed of the page cache, so Highway compiles this file once for each
// instruction set. General hashes cannot be added up over pieces, and one a row is several times slower.

#include "storage/checkpoint/digest_bytes.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "storage/checkpoint/digest_bytes.cpp"
#include <hwy/foreach_target.h>
// It must come second.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace knn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The sum of each word times its key, modulo 2^64. The words need no alignment.
uint64_t sum_products(const uint8_t* words, const uint32_t* even_keys, const uint32_t* odd_keys,
                      size_t count) {
#if HWY_TARGET == HWY_SCALAR
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i += 2) {
        uint64_t pair = 0;
        std::memcpy(&pair, words + 4 * i, sizeof pair);
        sum += (pair & UINT32_MAX) * even_keys[i] + (pair >> 32U) * odd_keys[i];
    }
    return sum;
#else
    const hn::ScalableTag<uint32_t> narrow;
    const hn::ScalableTag<uint64_t> wide;
    auto evens = hn::Zero(wide);
    auto odds = hn::Zero(wide);
    for (size_t i = 0; i < count; i += hn::Lanes(narrow)) {
        // The processor does not look ahead into the next page by itself.
        __builtin_prefetch(words + 4 * (count + i));
        const auto even = hn::BitCast(narrow, hn::LoadU(hn::ScalableTag<uint8_t>(), words + 4 * i));
        const auto odd = hn::BitCast(narrow, hn::ShiftRight<32>(hn::BitCast(wide, even)));
        evens = hn::Add(evens, hn::MulEven(even, hn::Load(narrow, even_keys + i)));
        odds = hn::Add(odds, hn::MulEven(odd, hn::Load(narrow, odd_keys + i)));
    }
    // GCC sums the lanes of AVX-512 as signed integers, which must not overflow.
    std::array<uint64_t, hn::MaxLanes(wide)> lanes{};
    hn::StoreU(hn::Add(evens, odds), wide, lanes.data());
    return std::accumulate(lanes.begin(), lanes.end(), uint64_t{0});
#endif
}

}  // namespace knn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace knn {
namespace {

constexpr size_t page_words = 1024;
constexpr size_t page_bytes = page_words * sizeof(uint32_t);

/// SplitMix64's output at that place in its sequence, made odd.
constexpr uint64_t key_at(uint64_t place) {
    uint64_t bits = (place + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31U) | 1U;
}

constexpr std::array<uint32_t, page_words> keys_from(uint64_t first) {
    std::array<uint32_t, page_words> keys{};
    for (size_t i = 0; i < page_words; ++i) keys[i] = static_cast<uint32_t>(key_at(first + i));
    return keys;
}

// Vectors multiply their even lanes, so the second table has the odd words' keys there.
alignas(256) constexpr std::array even_keys = keys_from(0);
alignas(256) constexpr std::array odd_keys = keys_from(1);

}  // namespace

HWY_EXPORT(sum_products);

uint64_t digest_bytes(std::span<const std::byte> bytes, int64_t offset) {
    const auto page_sum = [](const std::byte* page) {
        return HWY_DYNAMIC_DISPATCH(sum_products)(reinterpret_cast<const uint8_t*>(page), even_keys.data(),
                                                  odd_keys.data(), page_words);
    };
    uint64_t sum = 0;
    for (auto at = static_cast<uint64_t>(offset); !bytes.empty();) {
        const size_t count = std::min(bytes.size(), page_bytes - at % page_bytes);
        const uint64_t page_key = key_at(page_words + at / page_bytes);
        if (count == page_bytes) {
            sum += page_sum(bytes.data()) * page_key;
        } else {
            std::array<std::byte, page_bytes> padded{};
            std::memcpy(&padded[at % page_bytes], bytes.data(), count);
            sum += page_sum(padded.data()) * page_key;
        }
        bytes = bytes.subspan(count);
        at += count;
    }
    return sum;
}

}  // namespace knn
#endif
