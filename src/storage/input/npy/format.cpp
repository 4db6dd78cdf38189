// NumPy's .npy files as a format of shards.

#include "storage/shard/format.hpp"

#include "storage/numpy/array.hpp"

namespace knn::npy {
namespace {

Shard open_shard(const ShardName& name, const ReadOptions& options, bool for_labels) {
    const InputFile file(name.path);
    return array_shard(name, file, {.bytes = file.stamp().bytes}, name.dataset, options, for_labels);
}

std::vector<ColumnNote> list_columns(const ShardName& name, const ReadOptions& /*options*/) {
    const InputFile file(name.path);
    const Header header = read_header(file, {.bytes = file.stamp().bytes}, name.path);
    return header.fields.front().name.empty() ? std::vector<ColumnNote>() : notes_of(header.fields);
}

}  // namespace
}  // namespace knn::npy

namespace knn {

Format npy_format() {
    return {
        .name = ".npy",
        .extensions = {".npy"},
        .has_signature =
            [](const InputFile& file) { return file.head(npy::signature.size()) == npy::signature; },
        .signed_file = "a .npy file",
        .probe = [](const ShardName& name,
                    const ReadOptions& options) { return npy::open_shard(name, options, false); },
        .open_labels = [](const ShardName& name,
                          const LabelOptions&) { return stored_labels(npy::open_shard(name, {}, true)); },
        .columns = npy::list_columns,
    };
}

}  // namespace knn
