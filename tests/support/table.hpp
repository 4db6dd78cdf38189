#pragma once

#include <array>
#include <functional>
#include <initializer_list>
#include <vector>

#include "core/rows.hpp"

namespace knn::test {

inline constexpr std::array all_element_types{ElementType::uint8,  ElementType::int8,    ElementType::uint16,
                                              ElementType::int16,  ElementType::float16, ElementType::float32,
                                              ElementType::float64};

/// The bits of the nearest float16. Magnitudes beyond its range become infinity.
uint16_t to_float16(double value);

/// Rows that own their memory.
class Table {
public:
    Table() = default;
    /// Calls value(row, column) in storage order.
    Table(ElementType type, int64_t rows, int64_t columns,
          const std::function<double(int64_t, int64_t)>& value);
    Table(ElementType type, std::initializer_list<std::vector<double>> rows);

    [[nodiscard]] RowsView view() const { return {bytes_.data(), rows_, columns_, type_}; }
    [[nodiscard]] int64_t rows() const { return rows_; }
    [[nodiscard]] int64_t columns() const { return columns_; }
    [[nodiscard]] ElementType type() const { return type_; }
    [[nodiscard]] Table slice(RowRange range) const;

    [[nodiscard]] double at(int64_t row, int64_t column) const;
    /// Rounds to the type, and clamps to an integer type's range.
    void set(int64_t row, int64_t column, double value);

private:
    std::vector<std::byte> bytes_;
    int64_t rows_ = 0;
    int64_t columns_ = 0;
    ElementType type_ = ElementType::float32;
};

/// A small float64 table, written out.
inline Table rows(std::initializer_list<std::vector<double>> values) {
    return {ElementType::float64, values};
}

}  // namespace knn::test
