#include "storage/hdf5/library.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "core/error.hpp"
#include "storage/hdf5/lzf.hpp"
#include "storage/hdf5/versions.hpp"

namespace knn::hdf5 {
namespace {

// This runs before main(), while there is one thread and the library has not started.
[[maybe_unused]] const bool configured = [] {
    // The variable overrides the access property, and unlike it reaches virtual sources in every release.
    ::setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    // The library's clean-up at exit crashes after a close that failed, as on a full disk.
    H5dont_atexit();
    return true;
}();

std::recursive_mutex& library_mutex() {
    static std::recursive_mutex mutex;
    return mutex;
}

Handle lockless_access(const Checker& check) {
    Handle access = check.own(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_fapl_sec2(access.id()));
    check(H5Pset_file_locking(access.id(), false, true));
    return access;
}

Handle open_read_only(const std::string& path, const Handle& access) {
    register_lzf();
    Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id()));
    if (file.valid()) return file;

    const std::string reason = last_reason();
    const InputFile plain(path);  // It has the better message for a file that is gone or forbidden.
    if (reason.find("truncated") != std::string::npos) {
        throw InputError(fmt::format("{} is truncated: it ends after {} bytes. Copy or write it again.", path,
                                     plain.stamp().bytes));
    }
    throw InputError(fmt::format(
        "{} is truncated, damaged, still being written, or too new for HDF5 {} ({}). Copy or write it again.",
        path, hdf5_version(), reason));
}

}  // namespace

Lock::Lock() : guard_(library_mutex()) {
    // A thread-safe build keeps this setting for each thread.
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Handle::~Handle() {
    if (!valid()) return;
    const Lock lock;
    H5Idec_ref(id_);
}

std::string last_reason() {
    std::string reason;
    const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
        if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
        return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);

    // A failed system call comes with a dump of the driver's state, of which one field matters.
    constexpr std::string_view field = "error message = '";
    if (const size_t start = reason.find(field); start != std::string::npos) {
        reason.erase(0, start + field.size());
        reason = reason.substr(0, reason.find('\''));
    }
    std::ranges::replace(reason, '\n', ' ');
    return reason.empty() ? "HDF5 gives no reason" : reason;
}

void Checker::fail() const {
    const std::string reason = last_reason();
    if (access_ == Access::write) {
        throw Error(
            fmt::format("Cannot write {}: {}. Check the free space and the quota.", subject_, reason));
    }
    throw InputError(
        fmt::format("Cannot read {}: {}. If the file is damaged, copy or write it again.", subject_, reason));
}

bool has_signature(const InputFile& file) {
    constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
    std::array<char, signature.size()> found{};
    for (int64_t offset = 0; offset + std::ssize(found) <= file.stamp().bytes;
         offset = std::max<int64_t>(512, 2 * offset)) {
        file.read(offset, std::ssize(found), reinterpret_cast<std::byte*>(found.data()));
        if (std::ranges::equal(found, signature)) return true;
    }
    return false;
}

Handle open_file(const std::string& path) {
    return open_read_only(path, lockless_access(Checker(path)));
}

Handle open_chunked_file(const std::string& path) {
    const Checker check(path);
    const Handle access = lockless_access(check);
    H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    check(H5Pget_mdc_config(access.id(), &cache));
    // The cache counts the index of storage chunks as it lies in the file. In memory it is ten times that.
    cache.set_initial_size = true;
    cache.min_size = cache.initial_size = cache.max_size = open_file_bytes / 16;
    check(H5Pset_mdc_config(access.id(), &cache));
    return open_read_only(path, access);
}

Handle create_file(const std::string& path, const Checker& check) {
    const Handle creation = check.own(H5Pcreate(H5P_FILE_CREATE));
    check(H5Pset_obj_track_times(creation.id(), false));
    const Handle access = lockless_access(check);
    check(H5Pset_libver_bounds(access.id(), H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    return check.own(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.id(), access.id()));
}

Handle reopen_file(const std::string& path, const Checker& check) {
    const Handle access = lockless_access(check);
    check(H5Pset_libver_bounds(access.id(), H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    return check.own(H5Fopen(path.c_str(), H5F_ACC_RDWR, access.id()));
}

Handle open_dataset(hid_t file, const std::string& name, hid_t access) {
    return Handle(H5Dopen2(file, name.c_str(), access));
}

std::string why_unopened(hid_t group, const std::string& name) {
    const Handle object(H5Oopen(group, name.c_str(), H5P_DEFAULT));
    const std::string reason = last_reason();
    H5L_info_t link{};
    if (H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT) >= 0 && link.type != H5L_TYPE_HARD)
        return fmt::format("it is a link whose target is missing or unreadable ({})", reason);
    return fmt::format("it is damaged, or too new for HDF5 {} ({})", hdf5_version(), reason);
}

Box extent_of(hid_t space, const Checker& check) {
    std::array<hsize_t, H5S_MAX_RANK> shape{};
    Box box(check(H5Sget_simple_extent_dims(space, shape.data(), nullptr)));
    constexpr hsize_t longest = std::numeric_limits<int64_t>::max() / 2;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        box[axis].end = static_cast<int64_t>(std::min(shape[axis], longest));
    }
    return box;
}

Box dataset_extent(hid_t dataset, const Checker& check) {
    return extent_of(check.own(H5Dget_space(dataset)).id(), check);
}

Handle make_space(const std::vector<int64_t>& shape, const Checker& check) {
    const std::vector<hsize_t> sizes(shape.begin(), shape.end());
    return check.own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

BoxSelection::BoxSelection(hid_t dataset, const Box& box, const Checker& check)
    : in_file(check.own(H5Dget_space(dataset))) {
    std::array<hsize_t, H5S_MAX_RANK> start{};
    std::array<hsize_t, H5S_MAX_RANK> count{};
    for (size_t axis = 0; axis < box.size(); ++axis) {
        start.at(axis) = box[axis].begin;
        count.at(axis) = box[axis].size();
    }
    in_memory = check.own(H5Screate_simple(static_cast<int>(box.size()), count.data(), nullptr));
    check(H5Sselect_hyperslab(in_file.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
}

void read_box(hid_t dataset, hid_t type, const Box& box, std::array<int64_t, 2> grain, void* out,
              const Checker& check) {
    const BoxSelection selection(dataset, box, check);
    const RowRange rows = box.front();
    const RowRange columns = box.size() > 1 ? box[1] : RowRange{0, 1};
    if (rows.empty() || columns.empty()) return;
    if (grain[0] == 0) grain = {rows.end, columns.end};
    const int64_t chunks_across =
        std::min(divide_up(columns.end, grain[1]) - columns.begin / grain[1], chunks_at_once);
    // Pieces end where storage chunks do, so that none is decoded twice.
    const auto piece_end = [](int64_t begin, int64_t end, int64_t length, int64_t chunks) {
        const int64_t beyond = begin / length + chunks;
        return beyond > end / length ? end : beyond * length;
    };
    const auto select = [&](hid_t space, RowRange some_rows, RowRange some_columns, int64_t top,
                            int64_t left) {
        const std::array start{static_cast<hsize_t>(some_rows.begin - top),
                               static_cast<hsize_t>(some_columns.begin - left)};
        const std::array count{static_cast<hsize_t>(some_rows.size()),
                               static_cast<hsize_t>(some_columns.size())};
        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    };
    for (RowRange band{rows.begin, rows.begin}; band.end < rows.end;) {
        band = {band.end, piece_end(band.end, rows.end, grain[0], chunks_at_once / chunks_across)};
        for (RowRange strip{columns.begin, columns.begin}; strip.end < columns.end;) {
            strip = {strip.end, piece_end(strip.end, columns.end, grain[1], chunks_across)};
            select(selection.in_file.id(), band, strip, 0, 0);
            select(selection.in_memory.id(), band, strip, rows.begin, columns.begin);
            check(H5Dread(dataset, type, selection.in_memory.id(), selection.in_file.id(), H5P_DEFAULT, out));
        }
    }
}

bool lacks_group(hid_t file, const std::string& dataset) {
    for (size_t slash = 1; (slash = dataset.find('/', slash)) != std::string::npos; ++slash) {
        if (H5Lexists(file, dataset.substr(0, slash).c_str(), H5P_DEFAULT) == 0) return true;
    }
    return false;
}

herr_t collect_link_name(hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* names) {
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return 0;
}

}  // namespace knn::hdf5

std::string knn::hdf5_version() {
    const hdf5::Lock lock;
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    H5get_libversion(&major, &minor, &release);
    return fmt::format("{}.{}.{}", major, minor, release);
}
