#pragma once

#include "storage/arrow/column.hpp"
#include "storage/shard/format.hpp"

namespace knn::columnar {

Shard probe(OpenFile open, const ShardName& name, const ReadOptions& options);
LabelShard open_labels(OpenFile open, OpenReader open_reader, const ShardName& name);
std::vector<ColumnNote> list_columns(OpenFile open, const std::string& path);
std::unique_ptr<ArrayReader> open_reader(OpenFile open, const StoredArray& array);
ReaderMemory reader_memory(const StoredArray& array, bool verbatim);

/// Gives a format all that reads its files.
template <OpenFile open>
Format with_readers(Format format) {
    static constexpr OpenReader reader = [](const StoredArray& array) { return open_reader(open, array); };
    format.may_be_preallocated = false;
    format.probe = [](const ShardName& name, const ReadOptions& options) {
        return probe(open, name, options);
    };
    format.open_labels = [](const ShardName& name, const LabelOptions&) {
        return open_labels(open, reader, name);
    };
    format.columns = [](const ShardName& name, const ReadOptions&) { return list_columns(open, name.path); };
    format.open_reader = reader;
    format.reader_memory = reader_memory;
    return format;
}

}  // namespace knn::columnar
