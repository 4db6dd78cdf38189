#include "storage/numpy/array.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "storage/file/inflater.hpp"
#include "storage/shard/assemble.hpp"

namespace knn::npy {

Header read_header(const InputFile& file, const Place& place, const std::string& subject) {
    const auto head = [&](int64_t bytes) {
        std::string text(std::min(bytes, place.bytes), '\0');
        auto* const out = reinterpret_cast<std::byte*>(text.data());
        if (place.raw.deflated.empty()) {
            file.read(place.raw.offset, std::ssize(text), out);
        } else {
            Inflater(place.raw.deflated, Inflater::Wrapping::none).read(file, 0, std::ssize(text), out);
        }
        return text;
    };
    const int64_t bytes = std::max(header_bytes(head(preamble_bytes), subject), preamble_bytes);
    return parse_header(head(bytes), place.bytes, subject);
}

Shard array_shard(const ShardName& name, const InputFile& file, const Place& place,
                  const std::string& columns, const ReadOptions& options, bool for_labels) {
    const std::string subject = columns.empty() ? name.text() : name.path;
    const Header header = read_header(file, place, subject);
    const Field& first = header.fields.front();
    const bool has_records = !first.name.empty();
    const size_t rank = header.shape.size();
    if (rank == 0 || rank > (has_records ? 1U : 2U)) {
        throw InputError(fmt::format(
            "{} is {}-D. Reshape it to have one point a row, as with x.reshape(len(x), -1).", subject, rank));
    }

    const bool is_fortran = header.fortran_order && rank == 2;
    int64_t rows = header.shape.front();
    int64_t cells = rank == 2 ? header.shape.back() : 1;
    if (is_fortran) std::swap(rows, cells);
    StoredArray array =
        file_array(name, file, rows, cells, first.scalar, rank == 2 && is_fortran != options.transposed);
    array.cell_bytes = header.cell_bytes;
    array.raw = place.raw;
    array.raw->offset += header.data_offset;
    array.layout = is_fortran ? "npy, Fortran order" : "npy";
    if (!place.raw.deflated.empty()) array.compression = "deflate";
    if (has_records) {
        array.fields = header.fields;
        return record_shard(std::move(array), named_columns(columns, header.fields), options, for_labels);
    }

    check_no_dataset({name.path, columns});
    if (!first.scalar.is_number() && !(for_labels && first.scalar.is_text())) {
        throw InputError(fmt::format(
            "{} is not numeric, or is complex or long double. Save it as floats, integers or booleans.",
            subject));
    }
    Shard shard = matrix_shard(std::move(array), options.columns);
    shard.one_dimensional = rank == 1;
    return shard;
}

}  // namespace knn::npy
