#include "cli/synthetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace knn::cli {
namespace {

/// The SplitMix64 generator, whose state can jump: a stream is named by a path of numbers.
class Stream {
public:
    explicit Stream(uint64_t state) : state_(state) {}

    [[nodiscard]] Stream branch(uint64_t number) const {
        return Stream(scramble(scramble(state_ + step) + number));
    }

    uint64_t next() { return scramble(state_ += step); }

    /// In [−1, 1).
    double uniform() { return static_cast<double>(static_cast<int64_t>(next() >> 11U)) * 0x1p-52 - 1; }

    /// The mean of three uniform values: a bell in (−1, 1), with a standard deviation of 1/3.
    double bell() {
        constexpr uint64_t mask = (1U << 21U) - 1;
        const uint64_t bits = next();
        const auto sum = static_cast<int64_t>((bits & mask) + (bits >> 21U & mask) + (bits >> 42U & mask));
        return (static_cast<double>(sum) + 1.5) * (0x1p-20 / 3) - 1;
    }

private:
    static constexpr uint64_t step = 0x9e3779b97f4a7c15;

    static uint64_t scramble(uint64_t bits) {
        bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
        return bits ^ bits >> 31U;
    }

    uint64_t state_;
};

enum Branch : uint64_t { train_branch, query_branch, centre_branch };

/// The share of a value that is scatter about its cluster's centre.
constexpr double scatter = 0.3;

/// Rounds towards zero. |value| is at most 1.
uint16_t float16_bits(double value) {
    const auto magnitude = static_cast<float>(std::fabs(value));
    const uint32_t sign = value < 0 ? 0x8000U : 0;
    if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(magnitude * 0x1p24F);
    constexpr uint32_t bias_difference = (127U - 15U) << 23U;
    return sign | (std::bit_cast<uint32_t>(magnitude) - bias_difference) >> 13U;
}

template <typename Integer>
Integer spread_over(double value) {
    constexpr int span = (1 << 8 * sizeof(Integer)) - 1;
    constexpr int least = std::numeric_limits<Integer>::max() - span;
    return static_cast<Integer>(least + std::min(static_cast<int>((value + 1) / 2 * (span + 1)), span));
}

void store(double value, ElementType type, std::byte* out) {
    const auto put = [out](auto element) { std::memcpy(out, &element, sizeof element); };
    switch (type) {
        case ElementType::uint8:
            return put(spread_over<uint8_t>(value));
        case ElementType::int8:
            return put(spread_over<int8_t>(value));
        case ElementType::uint16:
            return put(spread_over<uint16_t>(value));
        case ElementType::int16:
            return put(spread_over<int16_t>(value));
        case ElementType::float16:
            return put(float16_bits(value));
        case ElementType::float32:
            return put(static_cast<float>(value));
        case ElementType::float64:
            return put(value);
    }
}

}  // namespace

void SyntheticSource::make_row(int64_t row, std::byte* out) const {
    const Stream root(recipe_.seed);
    Stream own = root.branch(side_ == Side::train ? train_branch : query_branch).branch(row);
    Stream centre = root.branch(centre_branch).branch(own.next() % recipe_.clusters);
    const bool clustered = recipe_.distribution == Distribution::clustered;
    for (int64_t column = 0; column < recipe_.columns; ++column) {
        const double value = clustered ? (1 - scatter) * centre.bell() + scatter * own.bell() : own.uniform();
        store(value, recipe_.type, out + column * element_bytes(recipe_.type));
    }
}

void SyntheticSource::read(RowRange range, std::byte* out, int threads) const {
#pragma omp parallel for num_threads(threads)
    for (int64_t row = range.begin; row < range.end; ++row) {
        make_row(row, out + (row - range.begin) * row_bytes());
    }
}

}  // namespace knn::cli
