#include "core/strided.hpp"

#include "core/parallel.hpp"

namespace knn {

void gather_rows(StridedRows rows, ElementType target, std::byte* out, int threads) {
    const int64_t value_bytes = element_bytes(target);
    const int64_t row_bytes = rows.columns * value_bytes;
    parallel_ranges(threads, rows.rows, divide_up(512 * kibibyte, row_bytes), [&](RowRange part) {
        if (rows.is_view_of(target)) {
            std::memcpy(out + part.begin * row_bytes, rows.slice(part).data, part.size() * row_bytes);
            return;
        }
        const bool copies_rows = rows.has_values_of(target) && rows.column_stride == value_bytes;
        for (int64_t row = part.begin; row < part.end; ++row) {
            std::byte* to = out + row * row_bytes;
            if (copies_rows) std::memcpy(to, rows.data + row * rows.row_stride, row_bytes);
            for (int64_t column = 0; !copies_rows && column < rows.columns; ++column)
                rows.copy_value(row, column, target, to + column * value_bytes);
        }
    });
}

}  // namespace knn
