// --version.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "backends/opencl/opencl_backend.hpp"
#include "cli/commands.hpp"
#include "cli/config.hpp"
#include "cli/report.hpp"
#include "cluster/comm/runtime.hpp"
#include "storage/hdf5/versions.hpp"
#include "storage/input/formats.hpp"
#include "storage/result/result_header.hpp"

namespace knn::cli {

std::string version_text() {
    const std::string cuda = cuda_build_description();
    const std::string opencl = opencl_build_description();
    const std::string fmt_version =
        fmt::format("{}.{}.{}", FMT_VERSION / 10000, FMT_VERSION / 100 % 100, FMT_VERSION % 100);
    const std::string parts = format_table({{"Back ends:"},
                                            {"  cpu", cpu_description()},
                                            {"  cuda", cuda.empty() ? "not built in" : cuda},
                                            {"  opencl", opencl.empty() ? "not built in" : opencl},
                                            {"Libraries:"},
                                            {"  MPI", mpi_description()},
                                            {"  HDF5", hdf5_version()},
                                            {"  zlib", zlib_version()},
                                            {"  liblzf", has_lzf() ? "built in" : "not built in"},
                                            {"  fmt", fmt_version},
                                            {"  CLI11", option_parser_version()},
                                            {"  nlohmann-json", json_library_version()},
                                            {"  toml++", toml_library_version()}},
                                           "<<");
    std::vector<std::string_view> formats;
    for (const Format& format : all_formats())
        formats.push_back(format.name.empty() ? format.extensions.front() : format.name);
    return fmt::format("knn_mpi {}, result format {}\nReads: {}\n{}", KNN_VERSION, result_format_version,
                       fmt::join(formats, ", "), parts);
}

}  // namespace knn::cli
