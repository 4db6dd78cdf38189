// .safetensors files as a format of shards.

#include "storage/shard/format.hpp"

#include <fmt/format.h>

#include "storage/input/safetensors/header.hpp"
#include "storage/shard/assemble.hpp"

namespace knn::safetensors {
namespace {

std::map<std::string, Tensor> tensors_in(const InputFile& file) {
    const int64_t bytes = file.stamp().bytes;
    return parse_header(file.head(header_bytes(file.head(8), bytes, file.path())), bytes, file.path());
}

Candidates find_candidates(const std::string& path) {
    Candidates found;
    for (const auto& [name, tensor] : tensors_in(InputFile(path))) {
        found.push_back(array_candidate(name, tensor.shape, {{"", tensor.scalar}}));
        if (tensor.shape.size() == 2 && !tensor.scalar.is_number())
            found.back() = {
                .dataset = name, .stored_type = "its type is not read", .kind = Candidate::Kind::unopened};
    }
    return found;
}

Shard probe(const ShardName& name, const ReadOptions& options) {
    const InputFile file(name.path);
    const std::map<std::string, Tensor> tensors = tensors_in(file);
    const auto found = tensors.find(name.dataset);
    if (found == tensors.end()) throw no_such_dataset(name, find_candidates(name.path));
    const auto& [scalar, shape, offset] = found->second;
    if (!scalar.is_number()) {
        throw InputError(fmt::format(
            "{} has a type that is not read, such as an 8-bit float. Save it as float16 or float32.",
            name.text()));
    }
    if (shape.empty() || shape.size() > 2) {
        throw InputError(
            fmt::format("{} is {}-D. Name a 2-D tensor, with one point a row.", name.text(), shape.size()));
    }
    const bool is_matrix = shape.size() == 2;
    StoredArray array =
        file_array(name, file, shape[0], is_matrix ? shape[1] : 1, scalar, is_matrix && options.transposed);
    array.raw = RawPlace{offset};
    array.layout = "safetensors";
    Shard shard = matrix_shard(std::move(array), options.columns);
    shard.one_dimensional = !is_matrix;
    return shard;
}

}  // namespace
}  // namespace knn::safetensors

namespace knn {

Format safetensors_format() {
    return {.name = "safetensors",
            .extensions = {".safetensors"},
            .starts_with_count = true,
            .probe = safetensors::probe,
            .candidates = safetensors::find_candidates};
}

}  // namespace knn
