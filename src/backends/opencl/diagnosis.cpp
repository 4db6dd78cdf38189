#include "backends/opencl/diagnosis.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace knn::opencl {
namespace {

namespace fs = std::filesystem;

struct Place {
    fs::path path;
    /// Why the loader looks there, and how to make it look in the system's folder. Empty for that folder.
    std::string why;
    std::string way_out;
};

Place where_the_loader_looks(const fs::path& loader, const std::string& system_vendors) {
    for (const char* name : {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"}) {
        const char* value = std::getenv(name);
        if (value != nullptr && *value != '\0')
            return {value, fmt::format("{} says so", name), fmt::format("unset {}", name)};
    }
    std::error_code ignored;
    const fs::path prefix = fs::weakly_canonical(loader, ignored).parent_path().parent_path();
    if (fs::is_directory(prefix / "conda-meta", ignored)) {
        return {prefix / "etc/OpenCL/vendors", "the loader belongs to a conda environment",
                fmt::format("export OCL_ICD_VENDORS={}, or install ocl-icd-system from conda-forge",
                            system_vendors)};
    }
    return {system_vendors};
}

std::vector<fs::path> icd_files(const fs::path& place) {
    std::error_code ignored;
    if (fs::is_regular_file(place, ignored) && place.extension() == ".icd") return {place};
    std::vector<fs::path> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(place, ignored)) {
        if (entry.path().extension() == ".icd") files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
}

/// What is wrong with the driver that the file names. Empty if it loads.
std::string driver_fault(const fs::path& icd) {
    std::string library;
    std::getline(std::ifstream(icd), library);
    if (library.empty()) return "is empty or unreadable";
    // It stays loaded: drivers do not expect to be unloaded.
    if (dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) return {};
    return fmt::format("names {}, which does not load ({})", library, dlerror());
}

}  // namespace

Diagnosis diagnose_loader(const std::string& loader_path, const std::string& system_vendors) {
    const Place place = where_the_loader_looks(loader_path, system_vendors);
    const std::string where = place.path.string();
    Diagnosis diagnosis;
    diagnosis.lines.push_back(fmt::format("the loader {} looks in {}{}", loader_path, where,
                                          place.why.empty() ? "" : ", since " + place.why));

    const std::vector<fs::path> files = icd_files(place.path);
    for (const fs::path& file : files) {
        const std::string fault = driver_fault(file);
        diagnosis.lines.push_back(
            fmt::format("{} {}", file.string(),
                        fault.empty() ? "names a driver that loads, but offers no platform" : fault));
        if (fault.empty() || !diagnosis.summary.empty()) continue;
        diagnosis.summary =
            fmt::format("{} {}. Install that driver on this node, or add its folder to LD_LIBRARY_PATH.",
                        file.string(), fault);
    }
    if (files.empty()) {
        diagnosis.summary = fmt::format(
            "{} has no .icd file, so no driver is registered. Install the GPU's OpenCL driver, or set "
            "OCL_ICD_VENDORS to a folder with an .icd file that names its library.",
            where);
    } else if (diagnosis.summary.empty()) {
        diagnosis.summary = fmt::format(
            "the drivers in {} load, but find no hardware. Run on a node with their GPU, and check that you "
            "may open its device files.",
            where);
    }

    std::error_code ignored;
    const bool elsewhere = !place.why.empty() && !fs::equivalent(place.path, system_vendors, ignored);
    if (elsewhere && !icd_files(system_vendors).empty()) {
        diagnosis.summary += fmt::format(" The system's own drivers in {} are hidden, since {}: {}.",
                                         system_vendors, place.why, place.way_out);
    }
    return diagnosis;
}

}  // namespace knn::opencl
