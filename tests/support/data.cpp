#include "tests/support/data.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/distance.hpp"

namespace knn::test {
namespace {

/// What a kind of data makes one value from.
struct Cell {
    double noise;
    int64_t row;
    int64_t column;
    bool is_query;
    /// Uniform in (0, 1), and the same throughout a row.
    double lot;
    /// Falls from 1 to 0 along the training rows, and is 0 for queries.
    double remaining;

    /// A value of the same one among `count` fixed rows, throughout a row.
    [[nodiscard]] double prototype(int count) const {
        return Random(static_cast<uint64_t>(lot * count) << 32U | column).normal();
    }
};

struct Kind {
    std::string_view name;
    ElementType type;
    double (*value)(const Cell&);
};

constexpr ElementType f32 = ElementType::float32;
constexpr ElementType f64 = ElementType::float64;

const std::vector<Kind>& kinds() {
    using C = const Cell&;
    static const std::vector<Kind> all{
        {"offset", f32, [](C c) { return c.noise + 4.2e6; }},
        {"offset by column", f64,
         [](C c) { return c.noise + std::ldexp(1, static_cast<int>(c.column % 16) * 3); }},
        {"1e30", f32, [](C c) { return c.noise * 1e30; }},
        {"1e-30", f32, [](C c) { return c.noise * 1e-30; }},
        {"float32 subnormals", f32, [](C c) { return c.noise * 1e-42; }},
        {"float16 subnormals", ElementType::float16, [](C c) { return c.noise * 1e-5; }},
        {"1e150", f64, [](C c) { return std::clamp(c.noise, -1.0, 1.0) * max_magnitude; }},
        {"squares that are subnormal", f64, [](C c) { return c.noise * 1e-161; }},
        {"1e-170", f64, [](C c) { return c.noise * 1e-170; }},
        {"float64 subnormals", f64, [](C c) { return c.noise * 1e-320; }},
        {"every magnitude", f64, [](C c) { return c.noise * std::pow(10, 449 * c.lot - 300); }},
        {"beyond float32 precision", f64, [](C c) { return 1 + c.noise * 1e-10; }},
        {"last bits", f64, [](C c) { return 1 + std::rint(c.noise * 2) * 0x1p-52; }},
        {"outliers", f32, [](C c) { return c.noise * (c.lot < 0.02 ? 1e12 : 1); }},
        {"outliers beyond float32", f64, [](C c) { return c.noise * (c.lot < 0.1 ? 1e149 : 1e-100); }},
        {"heavy tails", f32, [](C c) { return 1 / c.noise; }},
        {"one large column", f32, [](C c) { return c.noise * (c.column == 0 ? 1e6 : 1); }},
        {"far to near", f32,
         [](C c) { return c.noise * 0.01 + (c.column % 2 == 0 ? 1 : 100 * c.remaining); }},
        {"near to far", f32, [](C c) { return c.noise * (c.is_query ? 1 : 101 - 100 * c.remaining); }},
        {"tight far clusters", f32, [](C c) { return c.noise * 1e-2 + c.prototype(3) * 1e3; }},
        {"all equal", f32, [](C) { return 1.0; }},
        {"many duplicates", f32, [](C c) { return c.prototype(4); }},
        {"nearly duplicates", f64, [](C c) { return c.prototype(2) + c.noise * 1e-13; }},
        {"lattice", f32, [](C c) { return c.column == 0 || c.noise > 0 ? 1.0 : 0.0; }},
        {"extreme bytes", ElementType::uint8,
         [](C c) { return c.column == 0 || c.noise > -1 ? 255.0 : 0.0; }},
        {"equal magnitudes", ElementType::int8, [](C c) { return c.prototype(50) > 0 ? 127.0 : -128.0; }},
        {"one hot", f32, [](C c) { return c.column == c.row % 3 ? 1.0 : std::copysign(0, c.noise); }},
        {"on a line", f32, [](C c) { return static_cast<double>((c.row + 1) * (c.column + 1)); }},
        {"queries far away", f32, [](C c) { return c.noise * (c.is_query ? 1e7 : 1); }},
        {"queries beyond float32", f64, [](C c) { return c.noise * (c.is_query ? 1e140 : 1e-140); }},
        {"queries at the centre", f64, [](C c) { return c.noise * (c.is_query ? 1e-200 : 1); }},
    };
    return all;
}

Table make_side(const Kind& kind, bool is_query, int64_t rows, int64_t columns) {
    Random random(is_query ? 1 : 2);
    double lot = 0;
    return {kind.type, rows, columns, [&](int64_t row, int64_t column) {
                if (column == 0) lot = random.uniform();
                const double remaining =
                    is_query ? 0 : 1 - static_cast<double>(row) / static_cast<double>(rows);
                return kind.value({random.normal(), row, column, is_query, lot, remaining});
            }};
}

Table without_zero_rows(Table table) {
    for (int64_t row = 0; row < table.rows(); ++row) {
        int64_t column = 0;
        while (column < table.columns() && table.at(row, column) == 0) ++column;
        if (column == table.columns()) table.set(row, 0, 1);
    }
    return table;
}

}  // namespace

uint64_t Random::bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30U) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27U) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31U;
}

Table random_rows(ElementType type, int64_t rows, int64_t columns, uint64_t seed) {
    Random random(seed);
    const bool is_signed = type == ElementType::int8 || type == ElementType::int16;
    const bool is_integer = is_signed || type == ElementType::uint8 || type == ElementType::uint16;
    const int64_t values = element_bytes(type) == 1 ? 256 : 65536;
    const int64_t lowest = is_signed ? -values / 2 : 0;
    return without_zero_rows({type, rows, columns, [&](int64_t, int64_t) {
                                  return is_integer ? static_cast<double>(lowest + random.below(values))
                                                    : random.normal();
                              }});
}

std::vector<std::string_view> hard_kinds() {
    std::vector<std::string_view> names;
    for (const Kind& kind : kinds()) names.push_back(kind.name);
    return names;
}

TrainAndQueries hard_rows(std::string_view kind, int64_t rows, int64_t queries, int64_t columns) {
    const auto found = std::ranges::find(kinds(), kind, &Kind::name);
    if (found == kinds().end()) throw std::invalid_argument("no such kind of data");
    return {without_zero_rows(make_side(*found, false, rows, columns)),
            without_zero_rows(make_side(*found, true, queries, columns))};
}

}  // namespace knn::test
