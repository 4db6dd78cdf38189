#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/export/relay.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/result/result_reader.hpp"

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
    /// Set while the file is made.
    Relay* relay = nullptr;
    /// Ranks that agree on this make the same pieces.
    std::string origin;

    /// Adds files that the content comes from, to the inputs and the origin.
    void made_from(std::span<const std::string> files);
    void made_from(const ResultReader& result);
    /// Adds the files that the search read, although the command may not read them itself.
    void protect_inputs_of(const ResultHeader& header);

    /// Throws InputError if the path cannot be written. Creates nothing.
    void check() const;

    /// An empty PATH.partial, on a disk with room for `bytes`. They are counted in floating point so that no
    /// product of sizes overflows. `extension` is as for check_extension().
    [[nodiscard]] std::unique_ptr<PartialFile> open(std::string_view extension, double bytes) const;

    /// Only the writer opens the file, and then calls take(). Where it would, the other ranks call help().
    [[nodiscard]] bool writes() const { return relay->writes(); }
    /// With the last piece, the progress reaches `share`.
    void take(const Pieces& pieces, const std::function<void(std::string_view piece)>& use,
              double share = 1) const;
    void help(const Pieces& pieces) const { relay->pass(origin, pieces, {}); }

    void report(double share) const {
        if (progress) progress(share);
    }
};

}  // namespace knn
