// libzip reads the directory. The values are then read as those of any .npy file are.

#include "storage/input/npz/archive.hpp"

#include <fmt/format.h>
#include <zip.h>

#include <cerrno>
#include <cstdio>
#include <memory>

#include "core/error.hpp"

namespace knn::npz {
namespace {

/// No Deflate stream holds more for each of its bytes.
constexpr uint64_t greatest_ratio = 1032;

InputError damaged(const InputFile& file, std::string_view why) {
    return InputError(
        fmt::format("{} is truncated or damaged: {}. Copy or write it again.", file.path(), why));
}

}  // namespace

std::map<std::string, Member> list_members(const InputFile& file) {
    FILE* const stream = std::fopen(file.path().c_str(), "rbe");
    if (!stream) throw damaged(file, system_reason(errno));
    zip_error_t error;
    zip_error_init(&error);
    const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> error_owner(&error, zip_error_fini);
    zip_source_t* const source = zip_source_filep_create(stream, 0, -1, &error);
    const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(source, ZIP_RDONLY, &error),
                                                           zip_discard);
    if (!archive) {
        zip_source_free(source);
        throw damaged(file, zip_error_strerror(&error));
    }

    std::map<std::string, Member> members;
    for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
        zip_stat_t entry{};
        if (zip_stat_index(archive.get(), index, 0, &entry) != 0)
            throw damaged(file, zip_strerror(archive.get()));
        const std::string name = entry.name;
        if (!name.ends_with(".npy")) continue;
        const bool is_deflated = entry.comp_method == ZIP_CM_DEFLATE;
        if ((!is_deflated && entry.comp_method != ZIP_CM_STORE) || entry.encryption_method != ZIP_EM_NONE) {
            throw InputError(
                fmt::format("{} is encrypted, or is compressed as numpy does not. Save it with numpy.savez.",
                            file.path()));
        }
        // libzip does not tell where a member starts, but reading its first byte shows it.
        const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
            zip_fopen_index(archive.get(), index, ZIP_FL_COMPRESSED), zip_fclose);
        if (char first = 0; !member || zip_fread(member.get(), &first, 1) != 1)
            throw damaged(file, fmt::format("{} cannot be read", name));
        const int64_t start = ::ftello(stream) - 1;
        if (entry.comp_size > static_cast<uint64_t>(file.stamp().bytes - start) ||
            entry.size > entry.comp_size * (is_deflated ? greatest_ratio : 1))
            throw damaged(file, fmt::format("{} claims {} bytes, which it cannot hold", name, entry.size));
        const RowRange stretch{start, start + static_cast<int64_t>(entry.comp_size)};
        const RawPlace raw = is_deflated ? RawPlace{.deflated = stretch} : RawPlace{start};
        const Member found{{raw, static_cast<int64_t>(entry.size)}, entry.crc};
        if (!members.emplace(name.substr(0, name.size() - 4), found).second)
            throw damaged(file, fmt::format("it holds {} twice", name));
    }
    return members;
}

}  // namespace knn::npz
