// The first byte chooses a version, the second the bytes of values, and the rest is the dictionary; or, with
// no version, the whole file.

#include <algorithm>

#include "storage/numpy/header.hpp"
#include "tests/fuzz/fuzz.hpp"

void knn::fuzz::parse(std::string_view input) {
    const unsigned version = take_byte(input) % 4;
    const int64_t data_bytes = take_byte(input);
    std::string file;
    if (version > 0) {
        file = npy::signature;
        file += {static_cast<char>(version), '\0'};
        for (unsigned i = 0; i < (version == 1 ? 2 : 4); ++i)
            file += static_cast<char>(input.size() >> (8 * i));
    }
    file += input;
    const int64_t file_bytes = std::ssize(file) + data_bytes;
    const npy::Header header = npy::parse_header(file, file_bytes, "a.npy");

    int64_t bytes = header.cell_bytes;
    for (const int64_t size : header.shape) bytes *= size;
    require(header.data_offset + bytes == file_bytes, "the array ends where the file does");
    require(!header.fields.empty(), "there is a field");
    for (const Field& field : header.fields) {
        require(field.offset >= 0 && field.offset + field.count * field.scalar.bytes <= header.cell_bytes,
                "a field lies within its cell");
        if (field.scalar.is_number())
            require(field.scalar.bytes <= element_bytes(field.scalar.element()), "a number fits its type");
    }
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    return knn::fuzz::run(data, size);
}
