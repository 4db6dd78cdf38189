#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/result/result_header.hpp"

namespace knn {

/// Entries of lists that lie one after another.
struct StoredEntries {
    std::vector<int64_t> neighbors;
    std::vector<double> distances;  ///< distance_of_key(), not keys
};

/// Whether it claims to be one. It may still be damaged.
bool is_result(const std::string& path);

/// Queries count from 0, also where header().query_range() starts later.
class ResultReader {
public:
    /// Throws InputError for a file that is no result, or whose format_version is unknown.
    explicit ResultReader(const std::string& path);
    ~ResultReader();

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] const ResultHeader& header() const { return header_; }

    /// Where each of these queries' lists begins among all entries, and where the last ends. Throws
    /// InputError if they are out of order.
    [[nodiscard]] std::vector<int64_t> offsets(RowRange queries) const;
    [[nodiscard]] StoredEntries read_entries(RowRange entries) const;
    /// These queries' rows of /counts, /component or /offsets.
    [[nodiscard]] std::vector<int64_t> read_numbers(RowRange queries) const;

private:
    struct Datasets;

    /// Whole rows of one of the header's arrays.
    template <typename Value>
    [[nodiscard]] std::vector<Value> read_rows(size_t array, RowRange rows) const;

    std::string path_;
    ResultHeader header_;
    std::unique_ptr<Datasets> datasets_;
};

}  // namespace knn
