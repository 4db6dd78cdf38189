// Highway compiles this file, and with it the .inl files, once for each instruction set.

#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cfloat>
#include <cstring>
#include <string>

#include "core/units.hpp"
#include "kernels/tree/heap.hpp"

// Register tiles are arrays of vectors, which scalable vectors cannot form; Arm uses NEON. The other
// targets left out would add compile time and no speed.
#define HWY_DISABLED_TARGETS \
    (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | (HWY_AVX3 - 1))

// Under a sanitizer, tiles stay in memory anyway, and unrolling them takes minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define KNN_UNROLL _Pragma("GCC unroll 1")
#else
#define KNN_UNROLL _Pragma("GCC unroll 24")
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace knn::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

std::string lower_case(std::string text) {
    for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
    return text;
}

constexpr bool has_fused_multiply_add = HWY_NATIVE_FMA != 0;
constexpr bool has_32_registers = HWY_ARCH_ARM_A64 != 0 || HWY_MAX_BYTES == 64;

/// Not a std::array, whose constructor is compiled for no target, and so cannot call that of a NEON vector.
template <typename Vector, size_t count>
struct Vectors {
    HWY_INLINE Vectors() {}  // a defaulted one would have no target either
    HWY_INLINE Vector& operator[](size_t i) { return items[i]; }
    HWY_INLINE const Vector& operator[](size_t i) const { return items[i]; }

    Vector items[count];
};

#include "kernels/cpu/keys.inl"

#include "kernels/cpu/rounding.inl"

#include "kernels/cpu/tiles.inl"

#include "kernels/cpu/bits.inl"

#include "kernels/cpu/gauge.inl"
#include "kernels/cpu/screen.inl"
#include "kernels/cpu/walk.inl"

#if HWY_TARGET != HWY_SCALAR
#include "kernels/cpu/bytes.inl"
#include "kernels/cpu/shorts.inl"
#endif

void append_kernels(std::vector<Kernels>& all) {
    Kernels kernels{.name = HWY_TARGET == HWY_AVX3 ? "avx512" : lower_case(hwy::TargetName(HWY_TARGET)),
                    .panel_rows = panel_rows,
                    .inspect = inspect,
                    .load = load,
                    .to_frame = to_frame,
                    .keys = keys,
                    .screen = screen,
                    .split_bits = split_bits,
                    .walk = walk,
                    .gather = gather,
                    .dot = float_filter<Metric::inner_product>(1),
                    .squared_difference = float_filter<Metric::euclidean>(1.6),
                    .absolute_difference = float_filter<Metric::manhattan>(2),
                    .largest_difference = float_filter<Metric::chebyshev>(2),
                    .bit_count = {1, bit_words, nullptr, run_bit_filter}};
#if HWY_TARGET != HWY_SCALAR
    kernels.shorts = {round_to_shorts, short_dot, short_dots<4>, add_shorts};
#endif
#if HWY_TARGET == HWY_AVX3
    if (__builtin_cpu_supports("avx512vnni")) {
        all.push_back(kernels);
        all.back().name += "vnni";
        all.back().byte_dot = byte_filter<VnniStep>(0.25);
    }
#endif
#if HWY_TARGET != HWY_SCALAR
    kernels.byte_dot = byte_filter<ShortStep>(HWY_TARGET <= HWY_AVX2 ? 0.35 : 0.75);
#endif
    all.push_back(kernels);
}

}  // namespace
}  // namespace knn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace knn::cpu {
namespace {

HWY_EXPORT(append_kernels);

std::vector<Kernels> find_kernels() {
    std::vector<Kernels> all;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
        // A choice of our own leaves Highway's global one alone, so back ends of several targets can coexist.
        hwy::ChosenTarget choice;
        choice.Update(target);
        HWY_DISPATCH_TABLE(append_kernels)
        [std::has_single_bit(uint64_t{HWY_TARGETS}) ? 0 : choice.GetIndex()](all);
    }
    return all;
}

}  // namespace

const std::vector<Kernels>& supported_kernels() {
    static const std::vector<Kernels> supported = find_kernels();
    return supported;
}

}  // namespace knn::cpu
#endif
