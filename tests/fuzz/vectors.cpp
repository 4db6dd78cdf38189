// The first byte chooses an extension, eight give the file's size, and the rest starts the file.

#include <algorithm>
#include <array>

#include "storage/input/vectors/header.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    constexpr std::array extensions{".fvecs", ".bvecs", ".ivecs", ".fbin", ".u8bin", ".i8bin", ".f16bin"};
    const char* const extension = extensions.at(take_byte(input) % extensions.size());
    uint64_t size = 0;
    for (unsigned i = 0; i < 8; ++i) size |= uint64_t{take_byte(input)} << (8 * i);
    auto file_bytes = static_cast<int64_t>(size & INT64_MAX);
    if (std::ssize(input) < vectors::header_bytes) file_bytes = std::ssize(input);
    const std::string_view start = input.substr(0, std::min(file_bytes, vectors::header_bytes));

    const vectors::Header header = vectors::parse_header(extension, start, file_bytes, "a");
    const int64_t row_bytes = header.columns * header.scalar.bytes + (header.width_prefix ? 4 : 0);
    require(header.rows >= 0 && header.columns >= 0, "no count is negative");
    require(header.data_offset + header.rows * row_bytes == file_bytes, "the rows end where the file does");
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}
