// The part of formats.hpp that knows the formats that are not read.

#include <fmt/format.h>

#include <array>

#include "storage/input/formats.hpp"

namespace knn {
namespace {

using namespace std::string_view_literals;

struct Foreign {
    std::string_view signature;
    std::string_view what;
    std::string_view way_out;
    std::string_view extension;  ///< where the signature alone does not tell
};

constexpr std::string_view to_netcdf4 = "Convert it with `nccopy -k nc4 IN OUT`";
// These are met only by a build that lacks the library.
constexpr std::string_view needs_arrow =
    "This build lacks Arrow: install libparquet with conda, arrow+parquet with Spack or pyarrow with pip, "
    "and "
    "build again as docs/install.md says";
constexpr std::string_view needs_cfitsio =
    "This build lacks cfitsio: install libcfitsio-dev, or cfitsio with conda or Spack, and build again";
constexpr std::string_view needs_libzip =
    "This build lacks libzip: install libzip-dev, or libzip with conda or Spack, and build again";
constexpr std::string_view to_csv = "Save the sheet as CSV";
constexpr std::string_view to_matlab73 = "Save it again with save(FILE, 'X', '-v7.3')";
constexpr std::string_view decompress = "Decompress it first";

constexpr std::array foreign_formats{
    Foreign{"version https://git-lfs", "a Git LFS pointer, and not the data",
            "Fetch the file with `git lfs pull`"},
    Foreign{"MATLAB 5.0", "a MATLAB file from before version 7.3", to_matlab73},
    Foreign{"MATLAB 7.3", "a MATLAB 7.3 file that is truncated", "Copy or write it again"},
    Foreign{"", "a MATLAB file from before version 7.3, or no MATLAB file", to_matlab73, ".mat"},
    Foreign{"CDF\x01", "a netCDF-3 file", to_netcdf4},
    Foreign{"CDF\x02", "a netCDF-3 file", to_netcdf4},
    Foreign{"CDF\x05", "a netCDF-3 file, of the CDF-5 kind", to_netcdf4},
    Foreign{"\x0e\x03\x13\x01", "an HDF4 file", "Convert it with h4toh5"},
    Foreign{"PARE", "an encrypted Parquet file", "Decrypt it first", ".parquet"},
    Foreign{"PAR1", "a Parquet file", needs_arrow, ".parquet"},
    Foreign{"PAR1\x15", "a Parquet file", needs_arrow},
    Foreign{"ARROW1\0\0"sv, "an Arrow file", needs_arrow},
    Foreign{"\xff\xff\xff\xff", "an Arrow stream", needs_arrow, ".arrow"},
    Foreign{"\xff\xff\xff\xff", "an Arrow stream", needs_arrow, ".arrows"},
    Foreign{"FEA1", "a Feather file of version 1", "Save it again with version=2", ".feather"},
    Foreign{"SIMPLE  =", "a FITS file", needs_cfitsio},
    Foreign{"%%MatrixMarket", "a sparse matrix in Matrix Market format",
            "Save it with scipy.sparse.save_npz, or as AnnData"},
    Foreign{"PK\x03\x04", "a .npz archive", needs_libzip, ".npz"},
    Foreign{"PK\x03\x04", "a spreadsheet", to_csv, ".xlsx"},
    Foreign{"PK\x03\x04", "a spreadsheet", to_csv, ".ods"},
    Foreign{"\xd0\xcf\x11\xe0", "a spreadsheet or another Office document", to_csv},
    Foreign{"PK\x03\x04", "a zip archive", "Unzip it first; save PyTorch tensors with safetensors"},
    Foreign{"\x1f\x8b", "compressed with gzip", decompress},
    Foreign{"\x28\xb5\x2f\xfd", "compressed with zstd", decompress},
    Foreign{"\xfd"
            "7zXZ",
            "compressed with xz", decompress},
    Foreign{"BZh", "compressed with bzip2", decompress, ".bz2"},
};

}  // namespace

std::optional<InputError> foreign_format(const InputFile& file) {
    const std::string head = file.head(32);
    const std::string extension = extension_of(file.path());
    for (const Foreign& format : foreign_formats) {
        if (head.empty() || !head.starts_with(format.signature)) continue;
        if (!format.extension.empty() && format.extension != extension) continue;
        return InputError(
            fmt::format("Cannot read {}: it is {}. {}.", file.path(), format.what, format.way_out));
    }
    return std::nullopt;
}

}  // namespace knn
