#include "storage/input/parquet/chunk.hpp"

#include <parquet/exception.h>

#include <algorithm>
#include <cstring>

namespace knn::parquet_input {
namespace {

using columnar::Column;
using columnar::Values;

/// Decodes levels, and the values of those that have one.
class LevelReader {
public:
    LevelReader(const Pages& pages, int64_t level) {
        int64_t reached = level;
        reader_ = pages.open(reached);
        with_type([&](auto& typed) {
            if (level > reached && typed.Skip(level - reached) != level - reached) throw ends_early();
        });
    }

    /// `values` receives those that are present, side by side, in `bytes` each. Without it they are dropped.
    int64_t read(int64_t count, Values* values = nullptr, int64_t bytes = 0) {
        definitions.resize(count);
        repetitions.resize(count);
        if (values) values->numbers.resize(count * bytes);
        int64_t present = 0;
        with_type([&]<typename Type>(parquet::TypedColumnReader<Type>& typed) {
            using Stored = typename Type::c_type;
            const bool is_direct = std::is_arithmetic_v<Stored> && values && bytes == sizeof(Stored);
            if (!is_direct) stored_.resize(count * sizeof(Stored));
            for (int64_t done = 0, found = 0; done < count; present += found) {
                auto* const out =
                    reinterpret_cast<Stored*>(is_direct ? &values->numbers[present * bytes] : stored_.data());
                const int64_t levels =
                    typed.ReadBatch(count - done, &definitions[done], &repetitions[done], out, &found);
                if (levels == 0) throw ends_early();
                done += levels;
                // Text points into the page, which the next call may replace.
                for (int64_t i = 0; values && !is_direct && i < found; ++i)
                    keep(out[i], present + i, bytes, *values);
            }
        });
        return present;
    }

    [[nodiscard]] int16_t value_level() const { return reader_->descr()->max_definition_level(); }

    std::vector<int16_t> definitions;
    std::vector<int16_t> repetitions;  ///< 0 starts a row

private:
    static parquet::ParquetException ends_early() { return parquet::ParquetException("a column ends early"); }

    template <typename Body>
    void with_type(const Body& body) {
        using enum parquet::Type::type;
        const parquet::Type::type type = reader_->type();
        if (type == BOOLEAN) return body(static_cast<parquet::BoolReader&>(*reader_));
        if (type == INT32) return body(static_cast<parquet::Int32Reader&>(*reader_));
        if (type == INT64) return body(static_cast<parquet::Int64Reader&>(*reader_));
        if (type == FLOAT) return body(static_cast<parquet::FloatReader&>(*reader_));
        if (type == DOUBLE) return body(static_cast<parquet::DoubleReader&>(*reader_));
        if (type == BYTE_ARRAY) return body(static_cast<parquet::ByteArrayReader&>(*reader_));
        if (type == FIXED_LEN_BYTE_ARRAY)
            return body(static_cast<parquet::FixedLenByteArrayReader&>(*reader_));
        throw parquet::ParquetException("a column is not stored as its type says");
    }

    /// Narrow integers are stored wider, and a float16 as two bytes.
    template <typename Stored>
    static void keep(const Stored& value, int64_t place, int64_t bytes, Values& values) {
        if constexpr (std::is_same_v<Stored, parquet::ByteArray>) {
            values.texts.emplace_back(reinterpret_cast<const char*>(value.ptr), value.len);
        } else if constexpr (std::is_same_v<Stored, parquet::FixedLenByteArray>) {
            std::memcpy(&values.numbers[place * bytes], value.ptr, bytes);
        } else {
            std::memcpy(&values.numbers[place * bytes], &value, std::min<size_t>(bytes, sizeof value));
        }
    }

    std::shared_ptr<parquet::ColumnReader> reader_;
    std::vector<std::byte> stored_;
};

/// Moves the values that are present to their places in rows of the full width, and notes the others.
void spread_out(const LevelReader& levels, const Column& column, Values& values) {
    const int64_t bytes = column.scalar.bytes;
    Values spread{values.rows};
    spread.numbers.resize(values.rows.size() * column.width * bytes);
    if (column.scalar.is_text()) spread.texts.resize(values.rows.size());
    for (int64_t place = 0, level = 0, present = 0; place < values.rows.size() * column.width; ++place) {
        // A list without items has one level for all its places.
        const bool has_level = level < std::ssize(levels.definitions) &&
                               (place % column.width == 0 || levels.repetitions[level] != 0);
        if (!has_level || levels.definitions[level++] < levels.value_level()) {
            spread.nulls.push_back(place);
        } else if (column.scalar.is_text()) {
            spread.texts[place] = std::move(values.texts[present++]);
        } else {
            std::memcpy(&spread.numbers[place * bytes], &values.numbers[present++ * bytes], bytes);
        }
    }
    values = std::move(spread);
}

}  // namespace

void ColumnChunk::for_each_list(const std::function<bool(int64_t, int64_t, bool)>& visit) const {
    constexpr int64_t piece = 4096;
    if (pages_.levels() == 0) return;
    LevelReader reader(pages_, 0);
    int64_t row = rows_.begin;
    int64_t length = 0;
    bool has_items = false;
    for (int64_t done = 0; done < pages_.levels(); done += piece) {
        reader.read(std::min(piece, pages_.levels() - done));
        for (size_t i = 0; i < reader.repetitions.size(); ++i, ++length) {
            if (reader.repetitions[i] == 0 && length > 0 &&
                !visit(row++, std::exchange(length, 0), has_items))
                return;
            has_items = reader.definitions[i] >= item_level_;
        }
    }
    if (visit(row++, length, has_items) && row != rows_.end)
        throw parquet::ParquetException("a column has another number of rows than its group");
}

int64_t ColumnChunk::first_length() const {
    int64_t length = 0;
    for_each_list([&](int64_t /*row*/, int64_t levels, bool has_items) {
        if (has_items) length = levels;
        return !has_items;
    });
    return length;
}

const ColumnChunk::Surplus& ColumnChunk::measure_lists(int64_t width) {
    const std::lock_guard lock(mutex_);
    if (surplus_) return *surplus_;
    Surplus surplus;
    int64_t sum = 0;
    for_each_list([&](int64_t row, int64_t levels, bool /*has_items*/) {
        if (levels != width) surplus[row + 1] = sum += levels - width;
        return true;
    });
    return surplus_.emplace(std::move(surplus));
}

void ColumnChunk::read(const Column& column, RowRange rows, const std::function<void(Values&)>& visit) {
    // Lists that are too long may make up for others that are too short.
    if (pages_.levels() / column.width == rows_.size() && pages_.levels() % column.width == 0 &&
        try_to_read(column, rows, {}, visit))
        return;
    if (!try_to_read(column, rows, measure_lists(column.width), visit))
        throw parquet::ParquetException("the lists of a column are inconsistent");
}

bool ColumnChunk::try_to_read(const Column& column, RowRange rows, const Surplus& surplus,
                              const std::function<void(Values&)>& visit) const {
    const auto level_of = [&](int64_t row) {
        const auto after = surplus.upper_bound(row);
        return (row - rows_.begin) * column.width + (after == surplus.begin() ? 0 : std::prev(after)->second);
    };
    for (auto odd = surplus.upper_bound(rows.begin); odd != surplus.end() && odd->first <= rows.end; ++odd) {
        const int64_t levels = level_of(odd->first) - level_of(odd->first - 1);
        if (levels > 1) throw columnar::ragged_list(path_, column, odd->first - 1, levels);
    }

    LevelReader reader(pages_, level_of(rows.begin));
    Values values{{rows.begin, rows.begin}};
    while (values.rows.end < rows.end) {
        values.rows = {values.rows.end, std::min(rows.end, values.rows.end + rows_at_once(column))};
        values.texts.clear();
        values.nulls.clear();
        const int64_t first = level_of(values.rows.begin);
        const int64_t present = reader.read(level_of(values.rows.end) - first, &values, column.scalar.bytes);
        if (column.is_list && std::ranges::count(reader.repetitions, 0) != values.rows.size()) return false;
        for (int64_t row = values.rows.begin; column.is_list && row < values.rows.end; ++row) {
            const int64_t level = level_of(row) - first;
            if (reader.repetitions[level] != 0) return false;
            if (column.width > 1 && level_of(row + 1) - first == level + 1 &&
                reader.definitions[level] >= item_level_)
                throw columnar::ragged_list(path_, column, row, 1);
        }
        if (present < values.rows.size() * column.width) spread_out(reader, column, values);
        visit(values);
    }
    // The last list must end here. Where a page starts, the task that reads that page will see.
    if (!column.is_list || std::ranges::binary_search(pages_.first_levels(), level_of(rows.end))) return true;
    reader.read(1);
    return reader.repetitions.front() == 0;
}

}  // namespace knn::parquet_input
