#include "storage/input/hdf5/array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/chunk_decoder.hpp"
#include "storage/input/hdf5/netcdf.hpp"
#include "storage/input/hdf5/storage.hpp"

namespace knn::hdf5 {
namespace {

/// Characters, tables and other objects are stored as integers too.
bool is_matlab_number(const std::string& matlab_class) {
    return matlab_class == "double" || matlab_class == "single" || matlab_class == "logical" ||
           matlab_class.starts_with("int") || matlab_class.starts_with("uint");
}

std::string describe_layout(hid_t creation, const Checker& check) {
    const H5D_layout_t layout = check(H5Pget_layout(creation));
    if (layout == H5D_VIRTUAL) return "virtual";
    if (layout == H5D_COMPACT) return "compact";
    if (layout != H5D_CHUNKED) return check(H5Pget_external_count(creation)) > 0 ? "external" : "contiguous";
    const std::vector<int64_t> chunk = storage_chunk_shape(creation, check);
    return chunk.size() == 1 ? fmt::format("chunked {}", chunk[0])
                             : fmt::format("chunked {} x {}", chunk.at(0), chunk.at(1));
}

bool is_contiguous(hid_t creation, const Checker& check) {
    return check(H5Pget_layout(creation)) == H5D_CONTIGUOUS && check(H5Pget_external_count(creation)) == 0;
}

bool has_decodable_chunks(hid_t creation, const Checker& check) {
    if (check(H5Pget_layout(creation)) != H5D_CHUNKED) return false;
    unsigned chunk_options = 0;
    check(H5Pget_chunk_opts(creation, &chunk_options));
    // The one option leaves the storage chunks at the edges unfiltered, without saying so in their masks.
    return chunk_options == 0 && can_decode(filters_of(creation, check));
}

/// Gives the array its fields as they lie in the file. False if only the library can decode them.
bool add_fields(hid_t dataset, const std::vector<std::string>& names, StoredArray& array,
                const Checker& check) {
    const std::vector<Member> members = members_of(dataset, check);
    // A pointer has another size in the file than in memory, and so moves the fields after it.
    bool is_plain = !has_pointers(check.own(H5Dget_type(dataset)).id(), check);
    for (const std::string& name : names) {
        const Member& member = *std::ranges::find(members, name, &Member::name);
        const StoredType& stored = member.number.value();
        array.fields.push_back({name, stored.scalar, member.offset, member.count});
        if (!name.ends_with(".mask") || array.stored_type.empty()) {
            array.stored_type =
                array.stored_type.empty() || array.stored_type == stored.name ? stored.name : "mixed";
        }
        is_plain = is_plain && stored.is_plain &&
                   member.offset + member.count * stored.scalar.bytes <= array.cell_bytes;
    }
    return is_plain;
}

/// A fill value that is no number, or that marks missing data, is refused by its row when it is read, unless
/// such rows are to be skipped.
void read_fill(hid_t creation, const ReadOptions& options, Field& field, const Checker& check) {
    H5D_fill_value_t status{};
    check(H5Pfill_value_defined(creation, &status));
    double fill = 0;
    if (status != H5D_FILL_VALUE_USER_DEFINED || H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) < 0)
        return;
    if (options.missing_is_nan || (std::isfinite(fill) && std::ranges::count(field.missing.marks, fill) == 0))
        field.fill = fill;
}

/// The library delivers the fields side by side, in our byte order.
void pack_fields(StoredArray& array) {
    array.cell_bytes = 0;
    for (Field& field : array.fields) {
        field.scalar.big_endian = false;
        field.offset = array.cell_bytes;
        array.cell_bytes += field.count * field.scalar.bytes;
    }
}

}  // namespace

Outline outline_of(hid_t dataset, const Checker& check) {
    const Box extent = dataset_extent(dataset, check);
    const Handle type = check.own(H5Dget_type(dataset));
    Outline outline{.rank = extent.size(),
                    .rows = extent.empty() ? 0 : extent[0].size(),
                    .columns = extent.size() == 2 ? extent[1].size() : 1,
                    .has_records = H5Tget_class(type.id()) == H5T_COMPOUND && extent.size() == 1,
                    .has_text = H5Tget_class(type.id()) == H5T_STRING,
                    .number = classify(type.id(), check)};
    if (const std::string matlab_class = text_attribute(dataset, "MATLAB_class", check);
        !matlab_class.empty()) {
        outline.is_matlab = outline.rank == 2;
        if (outline.is_matlab) std::swap(outline.rows, outline.columns);
        outline.is_placeholder = has_attribute(dataset, "MATLAB_empty");
        if (!is_matlab_number(matlab_class)) outline.number.reset();
        if (matlab_class == "logical" && outline.number) outline.number->name = "bool";
    } else if (const std::string pandas_type = text_attribute(dataset, "value_type", check);
               !pandas_type.empty()) {
        outline.is_placeholder = has_attribute(dataset, "shape");
        if (pandas_type.starts_with("datetime") || pandas_type.starts_with("timedelta") ||
            pandas_type == "object") {
            outline.number.reset();
        }
    }
    if (outline.is_placeholder) {
        outline.rank = 2;
        outline.rows = outline.columns = 0;
    }
    return outline;
}

std::vector<Member> members_of(hid_t dataset, const Checker& check) {
    const Handle record = check.own(H5Dget_type(dataset));
    std::vector<Member> members(check(H5Tget_nmembers(record.id())));
    for (unsigned i = 0; i < members.size(); ++i) {
        Member& member = members[i];
        char* const name = H5Tget_member_name(record.id(), i);
        member.name = name == nullptr ? "" : name;
        H5free_memory(name);
        member.offset = static_cast<int64_t>(H5Tget_member_offset(record.id(), i));
        Handle type = check.own(H5Tget_member_type(record.id(), i));
        member.is_array = H5Tget_class(type.id()) == H5T_ARRAY;
        if (member.is_array) {
            const size_t bytes = H5Tget_size(type.id());
            type = check.own(H5Tget_super(type.id()));
            member.count = static_cast<int64_t>(bytes / std::max<size_t>(H5Tget_size(type.id()), 1));
        }
        member.is_text = H5Tget_class(type.id()) == H5T_STRING;
        if (!member.name.empty()) member.number = classify(type.id(), check);
    }
    return members;
}

StoredArray open_array(hid_t dataset, const ShardName& name, const std::vector<std::string>& fields,
                       bool turned, const ReadOptions& options) {
    const Checker check(name.text());
    const Outline outline = outline_of(dataset, check);
    const Handle creation = check.own(H5Dget_create_plist(dataset));
    StoredArray array{.name = name,
                      .points = turned ? outline.columns : outline.rows,
                      .across = turned ? outline.rows : outline.columns,
                      .transposed = turned != outline.is_matlab,
                      .cell_bytes = static_cast<int64_t>(H5Tget_size(check.own(H5Dget_type(dataset)).id())),
                      .layout = describe_layout(creation.id(), check),
                      .compression = describe(filters_of(creation.id(), check))};
    bool is_plain = false;
    if (fields.empty()) {
        const StoredType& stored = outline.number.value();
        array.fields = {{"", stored.scalar}};
        array.stored_type = stored.name;
        is_plain = stored.is_plain;
    } else {
        is_plain = add_fields(dataset, fields, array, check);
    }
    read_packing(dataset, array);
    if (fields.empty()) read_fill(creation.id(), options, array.fields.front(), check);

    const RowRange points{0, array.points};
    const Box extent = outline.is_placeholder ? Box{points} : dataset_extent(dataset, check);
    Chunking chunking;
    check_storage({name, dataset, check, extent, true, points, 0}, options, array, chunking);
    for (Origin& origin : array.origins) {
        // Two fields of one table are different points.
        if (!fields.empty() && !origin.object.empty()) origin.object += fields.front();
    }
    if (const Box shown = outline.is_placeholder ? extent : shown_extent(dataset, check); shown != extent) {
        const size_t axis = shown.front() == extent.front() ? 1 : 0;
        array.omission = fmt::format(
            "{} was written for only {} of the {} steps of its unlimited dimension, and netCDF shows the "
            "rest as missing",
            name.text(), extent[axis].size(), shown[axis].size());
    }
    // Only data that is all there, and whose bytes we understand, can do without the library.
    is_plain = is_plain && !array.unwritten;
    if (array.points == 0) {
        array.raw = RawPlace{};
    } else if (is_plain && is_contiguous(creation.id(), check)) {
        array.raw = RawPlace{static_cast<int64_t>(H5Dget_offset(dataset))};
    } else {
        chunking.is_ours_to_decode = is_plain && has_decodable_chunks(creation.id(), check);
        if (!chunking.is_ours_to_decode) pack_fields(array);
        array.payload = encode(chunking);
    }
    return array;
}

}  // namespace knn::hdf5
