#include "tests/storage/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <numeric>
#include <optional>
#include <sstream>

#include "storage/input/listing.hpp"

namespace knn::io_test {

namespace fs = std::filesystem;

void InFolder::SetUp() {
    std::string name = (fs::temp_directory_path() / "knn-io-XXXXXX").string();
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    before_ = fs::current_path();
    folder_ = name;
    fs::current_path(folder_);
    file_system() = {};
}

void InFolder::TearDown() {
    fs::current_path(before_);
    fs::remove_all(folder_);
}

Values counting(int64_t count, double first) {
    Values values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

void edit(const std::string& path, const std::function<void(hid_t)>& change) {
    const hid_t file = fs::exists(path) ? H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT)
                                        : H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    ASSERT_GE(file, 0) << path;
    change(file);
    ASSERT_GE(H5Fclose(file), 0);
}

void save(const std::string& path, const Dataset& dataset) {
    if (dataset.user_block > 0) {
        const hid_t creation = H5Pcreate(H5P_FILE_CREATE);
        H5Pset_userblock(creation, dataset.user_block);
        H5Fclose(H5Fcreate(path.c_str(), H5F_ACC_EXCL, creation, H5P_DEFAULT));
        H5Pclose(creation);
    }
    edit(path, [&](hid_t file) {
        const auto rank = static_cast<int>(dataset.shape.size());
        const hid_t space = H5Screate_simple(rank, dataset.shape.data(), nullptr);
        const hid_t links = H5Pcreate(H5P_LINK_CREATE);
        H5Pset_create_intermediate_group(links, 1);
        const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
        if (!dataset.chunk.empty()) H5Pset_chunk(creation, rank, dataset.chunk.data());
        if (dataset.creation) dataset.creation(creation);
        const hid_t made =
            H5Dcreate2(file, dataset.name.c_str(), dataset.type, space, links, creation, H5P_DEFAULT);
        ASSERT_GE(made, 0);

        std::vector<hsize_t> written = dataset.shape;
        if (dataset.written_rows >= 0) written[0] = dataset.written_rows;
        const hid_t memory = H5Screate_simple(rank, written.data(), nullptr);
        if (const int64_t count = H5Sget_simple_extent_npoints(memory); count > 0) {
            const std::vector<hsize_t> start(rank);
            H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, written.data(), nullptr);
            const Values values = counting(count, dataset.first);
            EXPECT_GE(H5Dwrite(made, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values.data()), 0);
        }
        for (const hid_t id : {made, memory, creation, links, space}) H5Idec_ref(id);
    });
}

void save_virtual(const std::string& path, hsize_t rows, const std::vector<Mapping>& mappings) {
    const auto map = [&](hid_t creation) {
        const auto select = [](hsize_t all, hsize_t first, hsize_t count) {
            const hid_t space = H5Screate_simple(2, std::array<hsize_t, 2>{all, 3}.data(), nullptr);
            H5Sselect_hyperslab(space, H5S_SELECT_SET, std::array<hsize_t, 2>{first, 0}.data(), nullptr,
                                std::array<hsize_t, 2>{count, 3}.data(), nullptr);
            return space;
        };
        for (const Mapping& mapping : mappings) {
            const hid_t target = select(rows, mapping.first_row, mapping.rows);
            const hid_t source = select(mapping.source_row + mapping.rows, mapping.source_row, mapping.rows);
            EXPECT_GE(H5Pset_virtual(creation, target, mapping.file.c_str(), mapping.dataset.c_str(), source),
                      0);
            H5Sclose(target);
            H5Sclose(source);
        }
    };
    save(path, {.name = "v", .shape = {rows, 3}, .creation = map, .written_rows = 0});
}

void set_attribute(const std::string& path, const char* object, const char* name, double value) {
    edit(path, [&](hid_t file) {
        const hid_t owner = H5Oopen(file, object, H5P_DEFAULT);
        if (H5Aexists(owner, name) > 0) H5Adelete(owner, name);
        const hid_t space = H5Screate(H5S_SCALAR);
        const hid_t attribute = H5Acreate2(owner, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT);
        EXPECT_GE(H5Awrite(attribute, H5T_NATIVE_DOUBLE, &value), 0);
        for (const hid_t id : {attribute, space, owner}) H5Idec_ref(id);
    });
}

void write_text(const std::string& path, const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
}

std::string read_text(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

Catalogue catalogue_of(const Strings& sources, const ReadOptions& options) {
    Catalogue catalogue = open_catalogue(list_shards(sources, Side::train, options.columns), options);
    check_complete(catalogue, sources);
    return catalogue;
}

Values read_values(const RowSource& source, RowRange rows, int threads) {
    std::vector<std::byte> stored(rows.size() * source.row_bytes(), std::byte{0x55});
    source.read(rows, stored.data(), threads);
    Values values(rows.size() * source.columns());
    widen(stored.data(), source.type(), values);
    return values;
}

Values values_of(const Strings& sources, const ReadOptions& options) {
    const ShardSource source(catalogue_of(sources, options));
    return read_values(source, {0, source.rows()}, 2);
}

testing::AssertionResult fails(const std::function<void()>& action, const Strings& words, ExitCode code) {
    std::optional<Error> error;
    testing::internal::CaptureStderr();
    try {
        action();
    } catch (const Error& caught) {
        error = caught;
    }
    const std::string printed = testing::internal::GetCapturedStderr();
    if (!error) return testing::AssertionFailure() << "no error";
    if (!printed.empty()) return testing::AssertionFailure() << "printed: " << printed;
    const std::string message = error->what();
    if (error->code() != code) return testing::AssertionFailure() << "wrong exit code for: " << message;
    for (const std::string& word : words) {
        if (message.find(word) == std::string::npos) {
            return testing::AssertionFailure() << word << " is not in: " << message;
        }
    }
    return testing::AssertionSuccess();
}

testing::AssertionResult is_refused(const Strings& sources, const Strings& words,
                                    const ReadOptions& options) {
    return fails([&] { catalogue_of(sources, options); }, words);
}

FileSystem& file_system() {
    static FileSystem state;
    return state;
}

}  // namespace knn::io_test

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int flock(int descriptor, int operation) noexcept {
    ++knn::io_test::file_system().lock_calls;
    errno = knn::io_test::file_system().lock_errno;
    return errno != 0 ? -1 : static_cast<int>(::syscall(SYS_flock, descriptor, operation));
}

extern "C" int fallocate(int descriptor, int mode, off_t offset, off_t bytes) {
    errno = knn::io_test::file_system().allocate_errno;
    return errno != 0 ? -1 : static_cast<int>(::syscall(SYS_fallocate, descriptor, mode, offset, bytes));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
