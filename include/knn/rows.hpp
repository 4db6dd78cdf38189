#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>

namespace knn {

/// The types of value that a table may hold, in the machine's byte order.
enum class Type {
    boolean,
    uint8,
    int8,
    uint16,
    int16,
    uint32,
    int32,
    uint64,
    int64,
    float16,
    bfloat16,
    float32,
    float64
};

/// Which rows a query may have as neighbours: any, those of its own group, or those of the other groups.
enum class Grouping { any, same, other };

/// Describes a table with one point in each row. It owns nothing.
struct Rows {
    /// The first value of the first row.
    const void* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
    Type type = Type::float32;

    /// Bytes from one row to the next, and from one column to the next. Either may be negative or zero. Left
    /// empty, the values of a row are adjacent, and so are the rows.
    std::optional<int64_t> row_stride;
    std::optional<int64_t> column_stride;

    /// The CUDA device in whose memory `data` lies. Empty for the host's.
    std::optional<int> device;
    /// The cudaStream_t on which that memory may still be being written. Null is the default stream.
    void* stream = nullptr;

    /// In place of `data`, for a table that need not fit in memory: fills `out` with `count` adjacent rows
    /// from `first` on. It is called on any thread, but once at a time. What it throws ends the call that
    /// needed it.
    std::function<void(int64_t first, int64_t count, void* out)> read;

    /// Null, or each row's group, in the host's memory. They are copied.
    const int32_t* groups = nullptr;
};

/// Adjacent rows of a built-in type, in the host's memory.
template <typename Value>
Rows rows_of(const Value* data, int64_t rows, int64_t columns) {
    static_assert(std::is_arithmetic_v<Value> && sizeof(Value) <= 8, "describe other types by a Rows");
    Rows described;
    described.data = data;
    described.rows = rows;
    described.columns = columns;
    if constexpr (std::is_same_v<Value, bool>) {
        described.type = Type::boolean;
    } else if constexpr (std::is_floating_point_v<Value>) {
        described.type = sizeof(Value) == 4 ? Type::float32 : Type::float64;
    } else {
        constexpr int doublings = sizeof(Value) == 8 ? 3 : sizeof(Value) / 2;
        described.type = static_cast<Type>(1 + 2 * doublings + (std::is_signed_v<Value> ? 1 : 0));
    }
    return described;
}

}  // namespace knn
