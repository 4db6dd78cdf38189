// The first byte gives the bytes of values, and the rest is the JSON.

#include "storage/input/safetensors/header.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    const int64_t data_bytes = take_byte(input);
    const uint64_t length = input.size();
    const std::string header =
        std::string(reinterpret_cast<const char*>(&length), sizeof length).append(input);
    const int64_t file_bytes = std::ssize(header) + data_bytes;
    require(safetensors::header_bytes(header, file_bytes, "a") == std::ssize(header), "the length is read");
    for (const auto& [name, tensor] : safetensors::parse_header(header, file_bytes, "a")) {
        auto bytes = static_cast<double>(tensor.scalar.is_number() ? tensor.scalar.bytes : 0);
        for (const int64_t size : tensor.shape) bytes = size == 0 ? 0 : bytes * static_cast<double>(size);
        require(
            tensor.offset >= std::ssize(header) && bytes <= static_cast<double>(file_bytes - tensor.offset),
            "a tensor lies within the file");
    }
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}
