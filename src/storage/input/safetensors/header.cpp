#include "storage/input/safetensors/header.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/units.hpp"

namespace knn::safetensors {
namespace {

using Json = nlohmann::json;

constexpr int64_t length_bytes = 8;
/// Room for about a hundred thousand tensors.
constexpr uint64_t max_json_bytes = 16 * mebibyte;

InputError damaged(const std::string& path, std::string_view why) {
    return InputError(fmt::format("{} is truncated or damaged: {}. Copy or write it again.", path, why));
}

Scalar scalar_named(const std::string& type) {
    using enum Scalar::Kind;
    static const std::map<std::string, Scalar> scalars{{"BOOL", {boolean, 1}},
                                                       {"U8", {unsigned_integer, 1}},
                                                       {"U16", {unsigned_integer, 2}},
                                                       {"U32", {unsigned_integer, 4}},
                                                       {"U64", {unsigned_integer, 8}},
                                                       {"I8", {signed_integer, 1}},
                                                       {"I16", {signed_integer, 2}},
                                                       {"I32", {signed_integer, 4}},
                                                       {"I64", {signed_integer, 8}},
                                                       {"F16", {real, 2}},
                                                       {"F32", {real, 4}},
                                                       {"F64", {real, 8}},
                                                       {"BF16", {real, 2, false, Scalar::Coding::bfloat16}}};
    const auto found = scalars.find(type);
    return found == scalars.end() ? Scalar{other, 1} : found->second;
}

std::vector<int64_t> sizes_in(const Json& list, const std::string& path) {
    const auto is_size = [](const Json& one) {
        return one.is_number_unsigned() && one.get<uint64_t>() <= INT64_MAX;
    };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size))
        throw damaged(path, "its header has a size that is impossible");
    return list.get<std::vector<int64_t>>();
}

bool takes(const Tensor& tensor, int64_t bytes) {
    if (std::ranges::count(tensor.shape, 0) > 0) return bytes == 0;
    int64_t needed = tensor.scalar.bytes;
    for (const int64_t size : tensor.shape) {
        if (__builtin_mul_overflow(needed, size, &needed)) return false;
    }
    return needed == bytes;
}

}  // namespace

int64_t header_bytes(std::string_view start, int64_t file_bytes, const std::string& path) {
    uint64_t length = UINT64_MAX;
    if (std::ssize(start) >= length_bytes) std::memcpy(&length, start.data(), length_bytes);
    if (length > max_json_bytes || static_cast<int64_t>(length) > file_bytes - length_bytes)
        throw damaged(path, "it does not start with the length of a header of at most 16 MiB");
    return length_bytes + static_cast<int64_t>(length);
}

std::map<std::string, Tensor> parse_header(std::string_view header, int64_t file_bytes,
                                           const std::string& path) {
    std::map<std::string, Tensor> tensors;
    std::vector<std::vector<int64_t>> stretches;
    const int64_t data_bytes = file_bytes - std::ssize(header);
    try {
        const Json entries = Json::parse(header.substr(length_bytes));
        for (const auto& [name, entry] : entries.get_ref<const Json::object_t&>()) {
            if (name == "__metadata__") continue;
            Tensor tensor{scalar_named(entry.at("dtype").get<std::string>()),
                          sizes_in(entry.at("shape"), path)};
            const std::vector<int64_t>& stretch =
                stretches.emplace_back(sizes_in(entry.at("data_offsets"), path));
            if (stretch.size() != 2 || stretch[0] > stretch[1] || stretch[1] > data_bytes ||
                (tensor.scalar.is_number() && !takes(tensor, stretch[1] - stretch[0])))
                throw damaged(path, fmt::format("it lacks the bytes that the shape of {} needs", name));
            tensor.offset = std::ssize(header) + stretch[0];
            tensors.emplace(name, std::move(tensor));
        }
    } catch (const Json::exception&) {
        throw damaged(path, "its header is no JSON object of tensors");
    }
    std::ranges::sort(stretches);
    int64_t end = 0;
    for (const std::vector<int64_t>& stretch : stretches) {
        if (std::exchange(end, stretch[1]) != stretch[0])
            throw damaged(path, "its tensors overlap or leave a gap");
    }
    if (end != data_bytes) throw damaged(path, "bytes follow its last tensor");
    return tensors;
}

}  // namespace knn::safetensors
