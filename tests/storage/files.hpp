#pragma once

// Makes input files with the HDF5 library itself, so that the tests do not lean on our writers.

#include <gtest/gtest.h>
#include <hdf5.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::io_test {

using Strings = std::vector<std::string>;
using Values = std::vector<double>;

/// Runs each test inside a fresh folder.
class InFolder : public testing::Test {
protected:
    void SetUp() override;
    void TearDown() override;

private:
    std::filesystem::path before_;
    std::filesystem::path folder_;
};

/// first, first + 1, ...
Values counting(int64_t count, double first = 0);

struct Dataset {
    std::string name = "x";
    std::vector<hsize_t> shape = {4, 3};
    double first = 0;  ///< the values count up from here
    hid_t type = H5T_NATIVE_FLOAT;
    std::vector<hsize_t> chunk;
    std::function<void(hid_t)> creation;  ///< changes the creation property list
    int64_t written_rows = -1;            ///< all of them
    hsize_t user_block = 0;
};

/// Adds to the file, which it creates if need be.
void save(const std::string& path, const Dataset& dataset = {});

/// Rows [first_row, first_row + rows) of a virtual dataset, from a source's rows from `source_row` on.
struct Mapping {
    std::string file;
    hsize_t first_row = 0;
    hsize_t rows = 4;
    hsize_t source_row = 0;
    std::string dataset = "x";
};

/// A virtual dataset "v" of three columns.
void save_virtual(const std::string& path, hsize_t rows, const std::vector<Mapping>& mappings);

/// Lends the file, open for writing.
void edit(const std::string& path, const std::function<void(hid_t)>& change);
void set_attribute(const std::string& path, const char* object, const char* name, double value);

void write_text(const std::string& path, const std::string& text);
std::string read_text(const std::string& path);

/// With the checks of a search.
Catalogue catalogue_of(const Strings& sources, const ReadOptions& options = {});
Values read_values(const RowSource& source, RowRange rows, int threads = 1);
Values values_of(const Strings& sources, const ReadOptions& options = {});

/// Whether `action` throws an Error with this exit code and all these words, and prints nothing.
testing::AssertionResult fails(const std::function<void()>& action, const Strings& words,
                               ExitCode code = ExitCode::bad_input);
testing::AssertionResult is_refused(const Strings& sources, const Strings& words,
                                    const ReadOptions& options = {});

/// The test program replaces flock() and fallocate(), for the HDF5 library too.
struct FileSystem {
    int lock_calls = 0;
    int lock_errno = 0;
    int allocate_errno = 0;
};

FileSystem& file_system();

inline void gzip(hid_t list) {
    H5Pset_deflate(list, 1);
}

}  // namespace knn::io_test
