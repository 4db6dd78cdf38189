// NumPy's .npy files as a format of shards: in either order, and structured arrays among them.

#include "storage/shard/format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "storage/input/npy/header.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/columns.hpp"

namespace knn::npy {
namespace {

Shard record_shard(StoredArray array, const Header& header, const ReadOptions& options, bool allow_text) {
    Shard shard{.name = array.name};
    check_upright(shard.name, options);
    array.fields = header.fields;
    std::vector<Heading> all;
    for (const Field& field : array.fields) {
        all.push_back(
            {field.name, field.count, field.scalar.is_number() || (allow_text && field.scalar.is_text())});
    }
    const std::vector<std::optional<size_t>> masks = find_masks(all);
    std::vector<Heading> headings;
    std::vector<size_t> fields;  // of the headings
    for (size_t field = 0; field < all.size(); ++field) {
        if (all[field].name.ends_with(".mask") && std::ranges::count(masks, std::optional(field)) > 0)
            continue;
        headings.push_back(all[field]);
        fields.push_back(field);
    }
    if (shard.name.dataset.empty()) {
        require_choice(headings, options.columns, shard.name.text());
        if (options.columns.names.empty()) shard.headings = names_of(headings);
    } else {
        const size_t index = find_heading(headings, shard.name.dataset, shard.name.path);
        fields = {size_t{fields[index]}};
        headings = {Heading(headings[index])};
        shard.one_dimensional = headings.front().width == 1 && options.columns.all();
    }
    shard.arrays.push_back(std::move(array));
    std::string types;
    for (const Pick& pick : choose_columns(headings, options.columns, shard.name.text())) {
        const size_t field = fields[pick.heading];
        add_columns(shard, 0, field, pick.values);
        if (masks[field] && header.fields[*masks[field]].scalar.is_number())
            add_mask(shard, 0, *masks[field], pick.values);
        const std::string type = header.fields[field].scalar.name();
        types = types.empty() || types == type ? type : "mixed";
    }
    shard.arrays[0].stored_type = types;
    if (shard.columns == 0) shard.arrays[0].runs.emplace_back();
    complete(shard);
    return shard;
}

Shard open_shard(const ShardName& name, const ReadOptions& options, bool allow_text) {
    const InputFile file(name.path);
    const int64_t bytes = std::max(header_bytes(file.head(preamble_bytes), name.path), preamble_bytes);
    const Header header = parse_header(file.head(bytes), file.stamp().bytes, name.path);
    const Field& first = header.fields.front();
    const bool has_records = !first.name.empty();
    const size_t rank = header.shape.size();
    if (rank == 0 || rank > (has_records ? 1U : 2U)) {
        throw InputError(
            fmt::format("{} is {}-D. Reshape it to have one point a row, as with x.reshape(len(x), -1).",
                        name.path, rank));
    }

    const bool is_fortran = header.fortran_order && rank == 2;
    int64_t rows = header.shape.front();
    int64_t cells = rank == 2 ? header.shape.back() : 1;
    if (is_fortran) std::swap(rows, cells);
    StoredArray array =
        file_array(name, file, rows, cells, first.scalar, rank == 2 && is_fortran != options.transposed);
    array.cell_bytes = header.cell_bytes;
    array.raw = RawPlace{header.data_offset};
    array.layout = is_fortran ? "npy, Fortran order" : "npy";
    if (has_records) return record_shard(std::move(array), header, options, allow_text);

    check_no_dataset(name);
    if (!first.scalar.is_number() && !(allow_text && first.scalar.is_text())) {
        throw InputError(fmt::format(
            "{} is not numeric, or is complex or long double. Save it as floats, integers or booleans.",
            name.path));
    }
    Shard shard = matrix_shard(std::move(array), options.columns);
    shard.one_dimensional = rank == 1;
    return shard;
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
    };
}

}  // namespace knn
