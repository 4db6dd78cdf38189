#pragma once

// The HDF5 library: its lock, its handles and its errors. Everything here but Lock and Handle's destructor
// needs the lock held. So do HDF5's constants, many of which are calls.

#include <hdf5.h>

#include <array>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/units.hpp"
#include "storage/file/file.hpp"
#include "storage/shard/box.hpp"

namespace knn::hdf5 {

/// What an open file and dataset take inside the library, at most.
inline constexpr int64_t open_file_bytes = mebibyte;

/// One call of H5Dread() takes kilobytes for every storage chunk that it touches, so read_box() touches only
/// so many.
inline constexpr int64_t chunks_at_once = 256;
inline constexpr int64_t read_box_bytes = chunks_at_once * 8 * kibibyte;

/// Serialises the library, which is rarely built thread-safe, and silences it. A thread may nest locks.
class Lock {
public:
    Lock();

private:
    std::lock_guard<std::recursive_mutex> guard_;
};

/// Owns an identifier of any kind, or the negative result of a failed call.
class Handle {
public:
    explicit Handle(hid_t id = -1) : id_(id) {}
    Handle(Handle&& other) noexcept : id_(other.release()) {}
    Handle& operator=(Handle&& other) noexcept {
        std::swap(id_, other.id_);
        return *this;
    }
    ~Handle();

    [[nodiscard]] hid_t id() const { return id_; }
    [[nodiscard]] bool valid() const { return id_ >= 0; }
    hid_t release() { return std::exchange(id_, -1); }

private:
    hid_t id_;
};

/// Why the latest call failed. The next call erases it.
std::string last_reason();

/// Turns a negative result into an exception that names what was being read or written.
class Checker {
public:
    enum class Access { read, write };

    explicit Checker(std::string subject, Access access = Access::read)
        : subject_(std::move(subject)), access_(access) {}

    template <typename Result>
    Result operator()(Result result) const {
        if (result < 0) fail();
        return result;
    }
    [[nodiscard]] Handle own(hid_t id) const { return Handle((*this)(id)); }
    [[nodiscard]] const std::string& subject() const { return subject_; }

private:
    [[noreturn]] void fail() const;

    std::string subject_;
    Access access_;
};

/// At the start of the file, or after a user block. It needs no lock.
bool has_signature(const InputFile& file);

/// Read-only and without file locks. Throws InputError.
Handle open_file(const std::string& path);

/// The same, for reading through storage chunks. It keeps the file, and its virtual sources, within
/// open_file_bytes however many of those there are.
Handle open_chunked_file(const std::string& path);

/// Empties the file. It has the earliest format, no file lock and no timestamps.
Handle create_file(const std::string& path, const Checker& check);

/// For changing a file that create_file() made.
Handle reopen_file(const std::string& path, const Checker& check);

/// Invalid if nothing is there, or no dataset.
Handle open_dataset(hid_t file, const std::string& name, hid_t access = H5P_DEFAULT);

/// Why the object that a link names cannot be opened, for a message.
std::string why_unopened(hid_t group, const std::string& name);

/// The whole of a dataspace.
Box extent_of(hid_t space, const Checker& check);
Box dataset_extent(hid_t dataset, const Checker& check);

/// A dataspace of this shape.
Handle make_space(const std::vector<int64_t>& shape, const Checker& check);

/// Selects a box of a dataset, for a buffer of that shape.
struct BoxSelection {
    BoxSelection(hid_t dataset, const Box& box, const Checker& check);

    Handle in_memory;
    Handle in_file;
};

/// Selects whole rows of a 2-D dataset.
struct RowSelection : BoxSelection {
    RowSelection(hid_t dataset, RowRange rows, int64_t columns, const Checker& check)
        : BoxSelection(dataset, {rows, {0, columns}}, check) {}
};

/// Reads a box of a dataset of one or two axes into a buffer of that shape. `grain` is the least
/// extent of a storage chunk on each axis, or 0 if there are none.
void read_box(hid_t dataset, hid_t type, const Box& box, std::array<int64_t, 2> grain, void* out,
              const Checker& check);

/// Whether one of the groups on the way to the dataset is absent.
bool lacks_group(hid_t file, const std::string& dataset);

/// For H5Literate() and H5Lvisit(). `names` is a std::vector<std::string>.
herr_t collect_link_name(hid_t group, const char* name, const H5L_info_t* link, void* names);

/// For the calls that copy a name into a buffer, and return its length when given none.
template <typename Call>
std::string fetch_name(const Call& call, const Checker& check) {
    std::string name(check(call(nullptr, 0)), '\0');
    if (!name.empty()) check(call(name.data(), name.size() + 1));
    return name;
}

}  // namespace knn::hdf5
