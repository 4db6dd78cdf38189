#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/file/partial_file.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

/// Where a file that is made from a result goes.
struct Destination {
    std::string path;
    bool overwrite = false;
    /// The release that writes it.
    std::string version;
    /// Files that it must not replace.
    std::vector<std::string> inputs;
    /// Optional. Told which share of the file has been written.
    std::function<void(double share)> progress;

    /// Adds the files that the search read, although the command may not read them itself.
    void protect_inputs_of(const ResultHeader& header);

    /// Throws InputError if the path cannot be written. Creates nothing.
    void check() const;

    /// An empty PATH.partial, on a disk with room for `bytes`. They are counted in floating point so that no
    /// product of sizes overflows. `extension` is as for check_extension().
    [[nodiscard]] std::unique_ptr<PartialFile> open(std::string_view extension, double bytes) const;

    void report(double share) const {
        if (progress) progress(share);
    }
};

}  // namespace knn
