#pragma once

// The labels or targets that go with the training rows. Unlike coordinates they may be one-dimensional, and
// keep their kind: integers all 64 bits, and text its bytes.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/rows.hpp"
#include "storage/shard/read_options.hpp"
#include "storage/shard/scalar.hpp"

namespace knn {

/// Opened by one process, and used by one thread at a time. Bad input throws InputError.
/// Every read returns range.size() x columns() values, row after row.
class LabelSource {
public:
    /// `sources` are SOURCE arguments. A field of a compound table is PATH:TABLE/FIELD, and columns of a CSV
    /// file are PATH:HEADING[,HEADING...]. Refuses any other number of rows than `rows`.
    LabelSource(std::span<const std::string> sources, int64_t rows, const LabelOptions& options = {});
    LabelSource(LabelSource&&) noexcept;
    LabelSource& operator=(LabelSource&&) noexcept;
    ~LabelSource();

    [[nodiscard]] int64_t rows() const;
    /// 1 if one_dimensional().
    [[nodiscard]] int64_t columns() const;
    /// A row is a single value, and not an array of one.
    [[nodiscard]] bool one_dimensional() const;
    /// Of all shards together: integers beside reals are real, and text beside numbers is refused.
    [[nodiscard]] ValueKind kind() const;

    /// For the two integer kinds. Those of `unsigned_integer` are to be cast to uint64_t.
    [[nodiscard]] std::vector<int64_t> read_integers(RowRange range) const;
    /// For every kind but text. NaN and infinity are returned as they are.
    [[nodiscard]] std::vector<double> read_reals(RowRange range) const;
    /// For text. A categorical gives its categories' names, and a missing entry in it is refused.
    [[nodiscard]] std::vector<std::string> read_texts(RowRange range) const;

    /// For messages: "row 871 of /data/a.h5:y".
    [[nodiscard]] std::string locate(int64_t row) const;
    /// Every file that is read, lists included: no output may replace them.
    [[nodiscard]] std::vector<std::string> files() const;

private:
    struct State;

    std::unique_ptr<State> state_;
};

}  // namespace knn
