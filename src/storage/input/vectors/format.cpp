#include "storage/input/vectors/format.hpp"

#include <fmt/format.h>

#include "storage/input/assemble.hpp"
#include "storage/input/vectors/header.hpp"

namespace knn::vectors {
namespace {

class VectorFormat final : public Format {
public:
    [[nodiscard]] Shard probe(const ShardName& name, const ReadOptions& options) const override {
        if (!name.dataset.empty()) {
            throw InputError(fmt::format("{} is one array, and has no dataset {}. Give the path alone.",
                                         name.path, name.dataset));
        }
        const InputFile file(name.path);
        const std::string extension = extension_of(name.path);
        const Header header = parse_header(extension, file.head(header_bytes), file.stamp().bytes, name.path);
        StoredArray array =
            file_array(name, file, header.rows, header.columns, header.scalar, options.transposed);
        array.offset = header.data_offset;
        array.width_prefix = header.width_prefix;
        array.layout = extension.substr(1);
        return matrix_shard(std::move(array), options.columns);
    }
};

}  // namespace

const Format& format() {
    static const VectorFormat instance;
    return instance;
}

}  // namespace knn::vectors
