// The .fvecs and .fbin families as a format of shards.

#include "storage/shard/format.hpp"

#include "storage/input/vectors/header.hpp"
#include "storage/shard/assemble.hpp"

namespace knn::vectors {
namespace {

Shard probe(const ShardName& name, const ReadOptions& options) {
    check_no_dataset(name);
    const InputFile file(name.path);
    const std::string extension = extension_of(name.path);
    const Header header = parse_header(extension, file.head(header_bytes), file.stamp().bytes, name.path);
    StoredArray array =
        file_array(name, file, header.rows, header.columns, header.scalar, options.transposed);
    array.raw = RawPlace{header.data_offset, header.width_prefix};
    array.layout = extension.substr(1);
    return matrix_shard(std::move(array), options.columns);
}

}  // namespace
}  // namespace knn::vectors

namespace knn {

Format vectors_format() {
    return {.extensions = vectors::extensions(), .starts_with_count = true, .probe = vectors::probe};
}

}  // namespace knn
