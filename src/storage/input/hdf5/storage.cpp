#include "storage/input/hdf5/storage.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

#include "core/error.hpp"
#include "storage/file/file.hpp"

namespace knn::hdf5 {
namespace {

constexpr size_t longest_path = 4096;

std::string filter_name(H5Z_filter_t id, const std::string& stored_name) {
    if (id == H5Z_FILTER_DEFLATE) return "gzip";
    // Some writers follow the name with a web address.
    const std::string name = stored_name.substr(0, stored_name.find(';'));
    return name.empty() ? fmt::format("filter {}", id) : name;
}

/// Where the dataset's header lies in its file.
std::string object_address(hid_t dataset, const Checker& check) {
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t info{};
    check(H5Oget_info3(dataset, &info, H5O_INFO_BASIC));
    return {reinterpret_cast<const char*>(&info.token), sizeof info.token};
#else
    H5O_info_t info{};
    check(H5Oget_info2(dataset, &info, H5O_INFO_BASIC));
    return std::to_string(info.addr);
#endif
}

uint64_t value_bytes(const Need& need) {
    return H5Tget_size(need.check.own(H5Dget_type(need.dataset)).id());
}

void check_filters(const Need& need, const std::vector<Filter>& filters) {
    for (const Filter& filter : filters) {
        if (H5Zfilter_avail(filter.id) > 0) continue;
        throw InputError(
            fmt::format("{} needs a missing filter: {} (id {}). Set HDF5_PLUGIN_PATH to a folder that holds "
                        "its plugin (the Python package hdf5plugin has most, in hdf5plugin.PLUGIN_PATH), or "
                        "write the file again with gzip or no compression.",
                        need.check.subject(), filter.name, filter.id));
    }
}

/// Looks up the storage chunks that touch the box, up to the first that is absent.
bool has_every_chunk(const Need& need, const std::vector<int64_t>& chunk) {
    std::vector<hsize_t> first(chunk.size());
    for (size_t axis = 0; axis < chunk.size(); ++axis) {
        first[axis] = need.box[axis].begin / chunk[axis] * chunk[axis];
    }
    for (std::vector<hsize_t> at = first;;) {
        hsize_t bytes = 0;
        if (H5Dget_chunk_storage_size(need.dataset, at.data(), &bytes) < 0 || bytes == 0) return false;
        size_t axis = 0;
        for (; axis < at.size(); ++axis) {
            at[axis] += chunk[axis];
            if (at[axis] < static_cast<hsize_t>(need.box[axis].end)) break;
            at[axis] = first[axis];
        }
        if (axis == at.size()) return true;
    }
}

/// A virtual source may have other axes than the array, and may be read in strides.
void refine_grain(const Need& need, const std::vector<int64_t>& chunk, const StoredArray& array,
                  Chunking& chunking) {
    std::array<int64_t, 2> grain{chunk.front(), 1};
    for (size_t axis = 1; axis < chunk.size(); ++axis)
        grain[1] = std::min(grain[1] * chunk[axis], int64_t{1} << 30);
    if (chunk.size() == 1 && array.across > 1 &&
        (need.box.front().size() == need.serves.size()) == array.transposed)
        std::swap(grain[0], grain[1]);
    if (!need.whole_box) grain[0] = 1;
    if (chunking.grain[0] == 0) chunking.grain = grain;
    chunking.grain = {std::min(chunking.grain[0], grain[0]), std::min(chunking.grain[1], grain[1])};
}

/// The files that hold the external links on the way to the dataset.
std::vector<std::string> files_with_links(const Need& need) {
    std::vector<std::string> paths;
    const auto note = [](const char* parent, const char*, const char*, const char*, unsigned*, hid_t,
                         void* all) -> herr_t {
        static_cast<std::vector<std::string>*>(all)->emplace_back(parent);
        return 0;
    };
    const Handle access = need.check.own(H5Pcreate(H5P_LINK_ACCESS));
    need.check(H5Pset_elink_cb(access.id(), note, &paths));
    need.check(H5Oexists_by_name(open_file(need.name.path).id(), need.name.dataset.c_str(), access.id()));
    return paths;
}

void check_chunked(const Need& need, hid_t creation, const ReadOptions& options, StoredArray& array,
                   Chunking& chunking) {
    const Checker& check = need.check;
    const std::vector<Filter> filters = filters_of(creation, check);
    check_filters(need, filters);

    const Handle space = check.own(H5Dget_space(need.dataset));
    const Box extent = extent_of(space.id(), check);
    const std::vector<int64_t> chunk = storage_chunk_shape(creation, check);
    refine_grain(need, chunk, array, chunking);
    // In floating point, because a header can claim any shape.
    double chunks = 1;
    auto chunk_bytes = static_cast<double>(value_bytes(need));
    for (size_t axis = 0; axis < chunk.size(); ++axis) {
        chunks *= static_cast<double>(divide_up(extent.at(axis).size(), chunk[axis]));
        chunk_bytes *= static_cast<double>(chunk[axis]);
    }
    if (!filters.empty()) {
        const auto raise = [](int64_t& most, double value) {
            most = std::max(most, static_cast<int64_t>(std::min(value, 0x1p50)));
        };
        const size_t axis = array.transposed ? chunk.size() - 1 : 0;
        const auto bands = static_cast<double>(divide_up(extent.at(axis).size(), chunk[axis]));
        raise(chunking.chunk_bytes, chunk_bytes);
        raise(chunking.chunks, chunks);
        raise(chunking.band_bytes, chunks / bands * chunk_bytes);
        if (array.compression == "none") array.compression = describe(filters);
    }

    // H5Dget_space_status() is no help: it calls a whole compressed dataset partly allocated.
    hsize_t stored = 0;
    check(H5Dget_num_chunks(need.dataset, space.id(), &stored));
    if (stored == 0) {
        report_unwritten(need, "unwritten", options, array);
    } else if (static_cast<double>(stored) < chunks && !has_every_chunk(need, chunk)) {
        report_unwritten(need,
                         fmt::format("partly unwritten: it has {} of {:.0f} storage chunks", stored, chunks),
                         options, array);
    }
}

void check_external(const Need& need, hid_t creation, int files, StoredArray& array) {
    const Checker& check = need.check;
    const Handle access = check.own(H5Dget_access_plist(need.dataset));
    const std::string prefix = fetch_name(
        [&](char* out, size_t size) { return H5Pget_efile_prefix(access.id(), out, size); }, check);
    uint64_t remaining = volume(dataset_extent(need.dataset, check)) * value_bytes(need);
    for (int i = 0; i < files && remaining > 0; ++i) {
        std::array<char, longest_path + 1> name{};
#if H5_VERSION_GE(2, 0, 0)
        HDoff_t offset = 0;
#else
        off_t offset = 0;
#endif
        hsize_t room = 0;
        check(H5Pget_external(creation, i, longest_path, name.data(), &offset, &room));
        const std::string path = prefix.empty() || name[0] == '/' ? name.data() : prefix + '/' + name.data();
        if (!is_file(path)) {
            throw InputError(fmt::format(
                "{} keeps its values in {}, which is missing. Put it back, or set HDF5_EXTFILE_PREFIX to its "
                "folder.",
                check.subject(), path));
        }
        const FileStamp stamp = InputFile(path).stamp();
        const uint64_t bytes = std::min<uint64_t>(room, remaining);
        if (offset > stamp.bytes || bytes > static_cast<uint64_t>(stamp.bytes - offset)) {
            throw InputError(
                fmt::format("{} keeps its values in {}, which is truncated. Copy or write it again.",
                            check.subject(), path));
        }
        array.origins.push_back({absolute_path(path), stamp, need.serves});
        remaining -= bytes;
    }
}

void check_contiguous(const Need& need, const Origin& origin, const ReadOptions& options,
                      StoredArray& array) {
    // Asked first, because the offset of unwritten data is nonsense after a user block.
    if (H5Dget_storage_size(need.dataset) == 0) {
        report_unwritten(need, "unwritten", options, array);
        return;
    }
    const uint64_t offset = H5Dget_offset(need.dataset);
    const auto file_bytes = static_cast<uint64_t>(origin.stamp.bytes);
    const uint64_t values = volume(dataset_extent(need.dataset, need.check));
    if (offset > file_bytes || values > (file_bytes - offset) / std::max<uint64_t>(value_bytes(need), 1)) {
        throw InputError(fmt::format("{} is truncated: it ends after {} bytes. Copy or write it again.",
                                     origin.path, file_bytes));
    }
}

}  // namespace

std::vector<Filter> filters_of(hid_t creation, const Checker& check) {
    std::vector<Filter> filters;
    const int count = check(H5Pget_nfilters(creation));
    for (int i = 0; i < count; ++i) {
        std::array<char, 256> name{};
        unsigned flags = 0;
        unsigned parameter = 0;
        size_t parameters = 1;
        const H5Z_filter_t id = check(H5Pget_filter2(creation, i, &flags, &parameters, &parameter,
                                                     name.size() - 1, name.data(), nullptr));
        filters.push_back({id, filter_name(id, name.data()), parameter});
    }
    return filters;
}

std::string describe(const std::vector<Filter>& filters) {
    std::string text;
    for (const Filter& filter : filters) text += (text.empty() ? "" : "+") + filter.name;
    return text.empty() ? "none" : text;
}

std::vector<int64_t> storage_chunk_shape(hid_t creation, const Checker& check) {
    std::array<hsize_t, H5S_MAX_RANK> shape{};
    const int rank = check(H5Pget_chunk(creation, H5S_MAX_RANK, shape.data()));
    return {shape.begin(), shape.begin() + rank};
}

void report_unwritten(const Need& need, const std::string& how, const ReadOptions& options,
                      StoredArray& array) {
    if (!options.allow_unwritten) {
        throw InputError(
            fmt::format("{} is {}. Write all of it, or pass --allow-unwritten if its fill value is "
                        "meant.",
                        need.check.subject(), how));
    }
    array.unwritten = true;
}

void check_storage(const Need& need, const ReadOptions& options, StoredArray& array, Chunking& chunking) {
    const Checker& check = need.check;
    std::set<std::string> links;
    for (const std::string& link : files_with_links(need)) links.insert(absolute_path(link));
    for (const std::string& link : links)
        array.origins.push_back({link, InputFile(link).stamp(), need.serves});
    // Behind an external link, this is not the file that was opened.
    const std::string path = absolute_path(
        fetch_name([&](char* out, size_t size) { return H5Fget_name(need.dataset, out, size); }, check));
    const Origin origin{path,     InputFile(path).stamp(), need.serves, object_address(need.dataset, check),
                        need.box, need.whole_box};
    array.origins.push_back(origin);
    if (std::ranges::any_of(need.box, &RowRange::empty)) return;

    const Handle creation = check.own(H5Dget_create_plist(need.dataset));
    const H5D_layout_t layout = check(H5Pget_layout(creation.id()));
    if (layout == H5D_VIRTUAL) {
        check_virtual(need, creation.id(), path, options, array, chunking);
    } else if (layout == H5D_CHUNKED) {
        check_chunked(need, creation.id(), options, array, chunking);
    } else if (const int files = check(H5Pget_external_count(creation.id())); files > 0) {
        check_external(need, creation.id(), files, array);
    } else if (layout == H5D_CONTIGUOUS) {
        check_contiguous(need, origin, options, array);
    }
}

}  // namespace knn::hdf5
