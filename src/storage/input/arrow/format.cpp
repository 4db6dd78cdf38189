// Arrow's own files and streams, which Feather and Hugging Face's datasets are, as a format of shards.

#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

#include "core/encoding.hpp"
#include "core/units.hpp"
#include "storage/arrow/shards.hpp"
#include "storage/input/arrow/batches.hpp"
#include "storage/input/arrow/values.hpp"
#include "storage/shard/box.hpp"

namespace knn::arrow_input {
namespace {

using columnar::Column;

/// So much of a mapped file is looked at before it is let go.
constexpr int64_t task_values = int64_t{1} << 20;

/// Each once, in the schema's order.
std::vector<int> indices_of(std::span<const Column> columns) {
    std::set<int> indices;
    for (const Column& column : columns) indices.insert(column.index);
    return {indices.begin(), indices.end()};
}

class ArrowFile final : public columnar::ColumnFile {
public:
    ArrowFile(const std::string& path, const std::string& index) : batches_(path, index) {}

    [[nodiscard]] std::vector<Column> columns() const override {
        std::vector<Column> columns;
        for (int i = 0; i < batches_.schema().num_fields(); ++i)
            columns.push_back(columnar::describe_column(i, *batches_.schema().field(i)));
        return columns;
    }

    int64_t first_length(const Column& list) override {
        const MappedAccess access(batches_.path());
        for (int64_t batch = 0; batch < batch_count(); ++batch) {
            const std::shared_ptr<arrow::Array> lists = batches_.read(batch, {list.index})->column(0);
            for (int64_t row = 0; row < lists->length(); ++row) {
                if (const int64_t length = list_length(*lists, row); length > 0) return length;
            }
        }
        return 0;
    }

    /// Judges by the largest batch, and so finds out at once if that only claims its size.
    Survey survey(std::span<const Column> columns) override {
        const MappedAccess access(batches_.path());
        Survey survey{batches_.index().first_rows.back(),
                      fmt::format("Arrow {}, {} batch{}", batches_.is_stream() ? "stream" : "file",
                                  batch_count(), batch_count() == 1 ? "" : "es"),
                      "none"};
        if (batches_.index().lacks_end)
            survey.omission = "lacks the mark that ends a stream, as if its writer had stopped early";
        if (survey.rows == 0) return survey;
        int64_t largest = 0;
        for (int64_t batch = 0; batch < batch_count(); ++batch) {
            if (rows_of(batch).size() > rows_of(largest).size()) largest = batch;
        }
        survey.memory = {
            .open_bytes = 32 * batch_count(), .task_bytes = 8 * task_values + mebibyte, .tasks = survey.rows};
        if (const auto batch = batches_.read(largest, indices_of(columns)); was_decoded(*batch)) {
            survey.compression = "lz4 or zstd";
            survey.memory.kept_bytes = arrow::util::TotalBufferSize(*batch);
            survey.memory.task_bytes = 2 * survey.memory.kept_bytes + mebibyte;
            survey.memory.tasks = batch_count();
        }
        return survey;
    }

    [[nodiscard]] std::string index() const override { return encode(batches_.index()); }

    std::vector<RowRange> divide(const Column& /*column*/, RowRange rows, int threads) override {
        std::vector<RowRange> parts;
        for_each_batch(rows, [&](int64_t /*batch*/, RowRange own) {
            const int64_t count = std::min(divide_up(threads * own.size(), rows.size()), own.size());
            for (int64_t i = 0; i < count; ++i) parts.push_back(even_part(own, count, i));
        });
        return parts;
    }

    void read(std::span<const Column> columns, RowRange rows, const Visitor& visit) override {
        const MappedAccess access(batches_.path());
        const std::vector<int> indices = indices_of(columns);
        int64_t width = 0;
        for (const Column& column : columns) width += column.width;
        columnar::Values values;
        for_each_batch(rows, [&](int64_t number, RowRange own) {
            std::shared_ptr<arrow::RecordBatch> batch;
            for (RowRange part{own.begin, own.begin}; part.end < own.end;) {
                part = {part.end, std::min(own.end, part.end + divide_up(task_values, width))};
                if (!batch || !was_decoded(*batch)) batch = fetch(number, indices);
                for (size_t i = 0; i < columns.size(); ++i) {
                    const auto place = std::ranges::lower_bound(indices, columns[i].index) - indices.begin();
                    const std::shared_ptr<arrow::Array> array = batch->column(static_cast<int>(place));
                    for (values.rows.end = part.begin; values.rows.end < part.end; visit(i, values)) {
                        values.rows = {values.rows.end,
                                       std::min(part.end, values.rows.end + rows_at_once(columns[i]))};
                        take_values(*array, rows_of(number).begin, columns[i], batches_.path(), values);
                    }
                }
            }
        });
    }

private:
    /// A batch that several tasks may want. The first to come decodes it.
    struct Slot {
        int64_t number = -1;
        std::vector<int> columns;
        std::mutex mutex;
        std::shared_ptr<arrow::RecordBatch> decoded;
    };

    [[nodiscard]] int64_t batch_count() const { return std::ssize(batches_.index().first_rows) - 1; }
    [[nodiscard]] RowRange rows_of(int64_t batch) const {
        return {batches_.index().first_rows[batch], batches_.index().first_rows[batch + 1]};
    }

    void for_each_batch(RowRange rows, const std::function<void(int64_t batch, RowRange own)>& visit) const {
        const std::vector<int64_t>& starts = batches_.index().first_rows;
        for (int64_t batch = std::ranges::upper_bound(starts, rows.begin) - starts.begin() - 1;
             starts[batch] < rows.end; ++batch) {
            if (const RowRange own = intersection(rows, rows_of(batch)); !own.empty()) visit(batch, own);
        }
    }

    std::shared_ptr<arrow::RecordBatch> fetch(int64_t number, const std::vector<int>& columns) {
        std::shared_ptr<Slot> slot;
        {
            const std::lock_guard lock(mutex_);
            if (!latest_ || latest_->number != number || latest_->columns != columns) {
                latest_ = std::make_shared<Slot>();
                latest_->number = number;
                latest_->columns = columns;
            }
            slot = latest_;
        }
        const std::lock_guard lock(slot->mutex);
        if (slot->decoded) return slot->decoded;
        std::shared_ptr<arrow::RecordBatch> batch = batches_.read(number, columns);
        if (batch->num_rows() != rows_of(number).size())
            throw InputError(batches_.path() + " changed while it was read. Run again once it is whole.");
        if (was_decoded(*batch)) slot->decoded = batch;
        return batch;
    }

    Batches batches_;
    std::mutex mutex_;  ///< guards the member below
    std::shared_ptr<Slot> latest_;
};

std::unique_ptr<columnar::ColumnFile> open_file(const std::string& path, const std::string& index) {
    return std::make_unique<ArrowFile>(path, index);
}

/// Hugging Face's datasets keep what was computed from the shards beside them.
Maker maker_of(const std::string& path) {
    return std::filesystem::path(path).filename().string().starts_with("cache-") ? Maker::helper
                                                                                 : Maker::other;
}

}  // namespace
}  // namespace knn::arrow_input

namespace knn {

Format arrow_format() {
    return columnar::with_readers<arrow_input::open_file>(
        {.name = "Arrow",
         .extensions = {".arrow", ".arrows", ".feather", ".ipc"},
         .shared_starts = {"ARROW1", "\xff\xff\xff\xff"},
         .maker_of = arrow_input::maker_of});
}

}  // namespace knn
