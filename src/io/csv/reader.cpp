// The part of format.hpp that parses blocks of rows, on every thread.

#include <fmt/format.h>

#include <algorithm>

#include "io/box.hpp"
#include "io/csv/format.hpp"
#include "io/csv/table.hpp"

namespace knn::csv {
namespace {

class TextReader final : public ArrayReader {
public:
    explicit TextReader(const StoredArray& array) : array_(array), file_(array.name.path) {}

    std::vector<ReadTask> plan(const Scatter& scatter, int /*threads*/) override {
        const std::vector<BlockStart>& starts = array_.text.starts;
        const RowRange rows = array_.transposed ? scatter.across() : scatter.points();
        std::vector<ReadTask> tasks;
        for (auto start = std::ranges::upper_bound(starts, rows.begin, {}, &BlockStart::row) - 1;
             start->row < rows.end; ++start) {
            tasks.emplace_back([this, scatter, rows, start] { read(scatter, rows, start[0], start[1]); });
        }
        return tasks;
    }

private:
    void read(const Scatter& scatter, RowRange wanted, BlockStart begin, BlockStart end) const {
        RowRange rows = intersection(wanted, {begin.row, end.row});
        RowRange columns = array_.transposed ? scatter.points() : scatter.across();
        std::string bytes(end.offset - begin.offset, '\0');
        file_.read(begin.offset, std::ssize(bytes), reinterpret_cast<std::byte*>(bytes.data()));

        std::vector<double> values;
        values.reserve(rows.size() * columns.size());
        int64_t row = begin.row;
        for_each_block_row(std::move(bytes), array_.text, [&](const Record& record) {
            if (const int64_t own = row++; own < rows.begin || own >= rows.end) return;
            for (int64_t column = columns.begin; column < columns.end; ++column) {
                const size_t cell = array_.text.cells[column];
                const std::optional<Number> number =
                    cell < record.cells.size() ? record.cells[cell].number() : std::nullopt;
                if (!number) throw changed();
                values.push_back(number->value);
            }
        });
        if (row != end.row) throw changed();
        const int64_t step = columns.size() * array_.cell_bytes;
        if (array_.transposed) std::swap(rows, columns);
        scatter.place(
            stored_block(array_, reinterpret_cast<const std::byte*>(values.data()), rows, columns, step));
    }

    [[nodiscard]] InputError changed() const {
        return InputError(
            fmt::format("{} changed during the search. Run it again once the file is whole.", file_.path()));
    }

    const StoredArray& array_;
    InputFile file_;
};

}  // namespace

std::unique_ptr<ArrayReader> open_reader(const StoredArray& array) {
    return std::make_unique<TextReader>(array);
}

ReaderMemory reader_memory(const StoredArray& array) {
    const std::vector<BlockStart>& starts = array.text.starts;
    const int64_t columns = std::ssize(array.text.cells);
    int64_t most = 0;
    for (size_t i = 1; i < starts.size(); ++i) {
        // The bytes, their UTF-8, and the values.
        const int64_t bytes = 3 * (starts[i].offset - starts[i - 1].offset);
        most = std::max(most, bytes + (starts[i].row - starts[i - 1].row) * columns * array.cell_bytes);
    }
    return {.task_bytes = most + 2 * columns * static_cast<int64_t>(sizeof(Cell)),
            .tasks = std::ssize(starts) - 1};
}

}  // namespace knn::csv
