// A file of columns is one array of records, whose reader fetches each field apart.

#include "storage/arrow/shards.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/encoding.hpp"
#include "core/units.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/columns.hpp"

namespace knn::columnar {
namespace {

struct Payload {
    ReaderMemory memory;
    std::string index;
};

auto encoded_members(Payload& payload) {
    return std::tie(payload.memory, payload.index);
}

std::vector<Field> fields_of(const std::vector<Column>& columns) {
    std::vector<Field> fields;
    for (const Column& column : columns) {
        // A field without a name would be no record.
        fields.push_back({column.name.empty() ? std::to_string(column.index) : column.name, column.scalar, 0,
                          column.width});
    }
    return fields;
}

/// The columns of the array's runs.
std::vector<Column> columns_read(const ColumnFile& file, const StoredArray& array) {
    const std::vector<Column> all = file.columns();
    std::vector<Column> columns;
    for (const Run& run : array.runs) {
        const Field& field = array.fields[run.field];
        if (run.field >= all.size() || all[run.field].scalar != field.scalar)
            throw InputError(array.name.path + " changed while it was read. Run again once it is whole.");
        columns.push_back(all[run.field]);
        columns.back().width = field.count;
    }
    return columns;
}

/// Where no column is named: the only list of numbers or, for labels, the only column.
ColumnChoice default_columns(const std::vector<Column>& columns, const ReadOptions& options,
                             bool for_labels) {
    std::vector<std::string> names;
    for (const Column& column : columns) {
        if (for_labels ? !column.name.starts_with("__index_level_")
                       : column.is_list && !column.name.ends_with(".mask"))
            names.push_back(column.name);
    }
    if (names.size() != 1 || !options.columns.names.empty()) return {};
    return {.names = names};
}

Shard open_shard(ColumnFile& file, const ShardName& name, const ReadOptions& options, bool for_labels) {
    std::vector<Column> columns = file.columns();
    if (columns.empty()) throw InputError(fmt::format("{} has no columns. Leave it out.", name.path));
    const ColumnChoice named = name.dataset.empty() ? default_columns(columns, options, for_labels)
                                                    : named_columns(name.dataset, fields_of(columns));
    const ColumnChoice& choice = named.all() ? options.columns : named;
    std::set<std::string> wanted;
    for (const std::string& one : choice.names) wanted.insert({loose_name(one), loose_name(one + ".mask")});
    for (Column& column : columns) {
        if (column.width == 0 && (choice.range || wanted.contains(loose_name(column.name))))
            column.width = file.first_length(column);
    }

    StoredArray array = file_array(name, InputFile(name.path), 0, 1, {}, false);
    array.fields = fields_of(columns);
    array.has_nulls = true;
    Shard shard = record_shard(std::move(array), named, options, for_labels);
    StoredArray& records = shard.arrays.front();
    if (columns[records.runs.front().field].is_list) shard.one_dimensional = false;
    if (shard.columns > max_columns) return shard;

    const ColumnFile::Survey survey = file.survey(columns_read(file, records));
    records.points = survey.rows;
    records.origins.back().serves = records.origins.back().box.front() = {0, survey.rows};
    records.layout = survey.layout;
    records.compression = survey.compression;
    if (!survey.omission.empty()) records.omission = name.path + ' ' + survey.omission;
    records.payload = encode(Payload{survey.memory, file.index()});
    complete(shard);
    return shard;
}

class ColumnReader final : public ArrayReader {
public:
    ColumnReader(OpenFile open, const StoredArray& array)
        : array_(array),
          file_(open(array.name.path, decode<Payload>(array.payload).index)),
          columns_(columns_read(*file_, array)) {}

    std::vector<ReadTask> plan(const Scatter& scatter, int threads) override {
        const std::vector<RowRange> parts = file_->divide(columns_.front(), scatter.points(), threads);
        const int64_t count = std::ssize(columns_);
        const int64_t step = divide_up(count, divide_up(threads, std::ssize(parts)));
        std::vector<ReadTask> tasks;
        for (const RowRange rows : parts) {
            for (int64_t first = 0, end = 0; first < count; first = end) {
                end = std::min(first + step, count);
                if (end < count && array_.runs[end].is_mask) ++end;
                tasks.emplace_back([this, scatter, rows, first, end] { read(scatter, rows, {first, end}); });
            }
        }
        return tasks;
    }

private:
    void read(const Scatter& scatter, RowRange rows, RowRange runs) const {
        const std::span columns = std::span(columns_).subspan(runs.begin, runs.size());
        file_->read(columns, rows, [&](size_t i, const Values& values) {
            const Run& run = array_.runs[runs.begin + i];
            const int64_t width = columns[i].width;
            scatter.place({values.numbers.data(), values.rows, {0, 1}, width * columns[i].scalar.bytes},
                          {&run, 1});
            for (const int64_t null : values.nulls)
                scatter.place_null(run, values.rows.begin + null / width, null % width);
        });
    }

    const StoredArray& array_;
    std::unique_ptr<ColumnFile> file_;
    std::vector<Column> columns_;
};

LabelValues read_texts(ColumnFile& file, const StoredArray& array, RowRange rows) {
    LabelValues all;
    file.read(columns_read(file, array), rows, [&](size_t column, Values& values) {
        if (!values.nulls.empty()) throw missing_label(array.name, values.rows.begin + values.nulls.front());
        std::ranges::move(values.texts, std::back_inserter(all.texts));
        const auto masked =
            std::ranges::find_if(values.numbers, [](std::byte flag) { return flag != std::byte{}; });
        if (masked == values.numbers.end()) return;
        const int64_t bytes = array.fields[array.runs[column].field].scalar.bytes;
        throw missing_label(array.name, values.rows.begin + (masked - values.numbers.begin()) / bytes);
    });
    return all;
}

}  // namespace

Shard probe(OpenFile open, const ShardName& name, const ReadOptions& options) {
    return open_shard(*open(name.path, ""), name, options, false);
}

LabelShard open_labels(OpenFile open, OpenReader open_reader, const ShardName& name) {
    const Shard shard = open_shard(*open(name.path, ""), name, {}, true);
    LabelShard labels = stored_labels(shard, open_reader);
    if (labels.kind != ValueKind::text) return labels;
    labels.read = [open, array = shard.arrays.front(),
                   file = std::shared_ptr<ColumnFile>()](RowRange rows) mutable {
        if (!file) file = open(array.name.path, decode<Payload>(array.payload).index);
        LabelValues values = read_texts(*file, array, rows);
        if (rows.end == array.points) file.reset();
        return values;
    };
    return labels;
}

std::vector<ColumnNote> list_columns(OpenFile open, const std::string& path) {
    const std::unique_ptr<ColumnFile> file = open(path, "");
    const std::vector<Column> columns = file->columns();
    const ColumnChoice usual = default_columns(columns, {}, false);
    std::vector<ColumnNote> notes;
    for (const Column& column : columns) {
        notes.push_back({column.name, column.width == 0 ? file->first_length(column) : column.width,
                         column.scalar.is_number() && !column.is_list ? column.scalar.name() : column.type,
                         usual.names == std::vector{column.name}});
    }
    return notes;
}

std::unique_ptr<ArrayReader> open_reader(OpenFile open, const StoredArray& array) {
    return std::make_unique<ColumnReader>(open, array);
}

ReaderMemory reader_memory(const StoredArray& array, bool /*verbatim*/) {
    return decode<Payload>(array.payload).memory;
}

}  // namespace knn::columnar
