#pragma once

// A file of typed columns, as Parquet and Arrow's own format both are. Bad input throws InputError.

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "storage/shard/array_reader.hpp"

namespace knn::columnar {

struct Column {
    int index = 0;  ///< in the schema
    std::string name;
    std::string type;  ///< as Arrow calls it
    Scalar scalar;     ///< of one value. Text has no fixed size
    bool is_list = false;
    /// The values in a row. It is 0 for a list whose length the type does not tell, until that is known.
    int64_t width = 1;
};

/// Looks through dictionaries and extension types.
Column describe_column(int index, const arrow::Field& field);

/// Consecutive rows of a column, each of its full width.
struct Values {
    RowRange rows;
    std::vector<std::byte> numbers;
    std::vector<std::string> texts;
    /// Which of the values are missing, and stand here as 0 or as empty text. So are all those of an empty
    /// list.
    std::vector<int64_t> nulls;
};

/// Several threads may call it at once.
class ColumnFile {
public:
    /// Receives the place of the column among those that were asked for.
    using Visitor = std::function<void(size_t column, Values& values)>;

    /// What the whole file is like, as far as some columns go.
    struct Survey {
        int64_t rows = 0;
        std::string layout;
        std::string compression;
        std::string omission;  ///< as in Shard, without the file's name
        ReaderMemory memory;
    };

    virtual ~ColumnFile() = default;

    [[nodiscard]] virtual std::vector<Column> columns() const = 0;
    /// Of the first list that has values; 0 if none has.
    [[nodiscard]] virtual int64_t first_length(const Column& list) = 0;
    [[nodiscard]] virtual Survey survey(std::span<const Column> columns) = 0;
    /// What spares the work of opening the file again.
    [[nodiscard]] virtual std::string index() const { return ""; }

    /// Cuts the rows into parts that are worth a task each.
    [[nodiscard]] virtual std::vector<RowRange> divide(const Column& column, RowRange rows, int threads) = 0;
    /// Visits each column's rows in order, and a column's rows only after those of the columns before it.
    virtual void read(std::span<const Column> columns, RowRange rows, const Visitor& visit) = 0;
};

/// `index` is empty at first.
using OpenFile = std::unique_ptr<ColumnFile> (*)(const std::string& path, const std::string& index);

/// How many rows a Values holds at most.
int64_t rows_at_once(const Column& column);

InputError damaged_file(const std::string& path, std::string_view why);
InputError ragged_list(const std::string& path, const Column& column, int64_t row, int64_t length);

template <typename Value>
Value value_of(arrow::Result<Value> result, const std::string& path) {
    if (!result.ok()) throw damaged_file(path, result.status().message());
    return std::move(result).ValueUnsafe();
}

}  // namespace knn::columnar
