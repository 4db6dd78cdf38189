#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/result/result_header.hpp"

namespace knn {

/// k entries a query, one list after another.
struct StoredLists {
    std::vector<int64_t> neighbors;
    std::vector<double> distances;  ///< distance_of_key(), not keys
};

class ResultReader {
public:
    /// Throws InputError for a file that is no result, or whose format_version is unknown.
    explicit ResultReader(const std::string& path);
    ~ResultReader();

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] const ResultHeader& header() const { return header_; }

    /// Both count lists from 0, also where header().query_range() starts later.
    [[nodiscard]] StoredLists read(RowRange queries) const;
    /// The lists of these queries, in the order given.
    [[nodiscard]] StoredLists read(std::span<const int64_t> queries) const;

private:
    struct Datasets;

    std::string path_;
    ResultHeader header_;
    std::unique_ptr<Datasets> datasets_;
};

}  // namespace knn
