#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/row_source.hpp"

namespace knn {

/// Passes another source's rows on, and digests each of the `used` ones the first time that it does. Those
/// are cut into *blocks* of a few megabytes, whose digests are never 0. Thread-safe.
class DigestedSource final : public RowSource {
public:
    DigestedSource(const RowSource& source, RowRange used);

    [[nodiscard]] int64_t rows() const override { return source_.rows(); }
    [[nodiscard]] int64_t columns() const override { return source_.columns(); }
    [[nodiscard]] ElementType type() const override { return source_.type(); }
    void read(RowRange range, std::byte* out, int threads) const override;
    [[nodiscard]] int64_t scratch_bytes(int threads) const override { return source_.scratch_bytes(threads); }
    [[nodiscard]] std::string locate(int64_t row) const override { return source_.locate(row); }

    struct Block {
        /// Some of its rows have been passed on.
        bool is_touched = false;
        /// 0 until all have.
        int64_t digest = 0;
    };

    [[nodiscard]] int64_t block_count() const { return std::ssize(sums_); }
    [[nodiscard]] Block block(int64_t index) const;
    [[nodiscard]] RowRange rows_of(int64_t block) const;
    /// Reads a block as it is now, in small pieces.
    [[nodiscard]] int64_t read_digest(int64_t block, int threads) const;

    /// The type and the digest of all the used rows, from those of their blocks: "float32:0123456789abcdef".
    [[nodiscard]] std::string text(std::span<const int64_t> blocks) const;

private:
    struct Sum {
        uint64_t value = 0;
        int64_t rows = 0;
    };

    /// Marks the rows as seen, and returns those that were not yet.
    [[nodiscard]] std::vector<RowRange> claim(RowRange range) const;
    void add(RowRange range, const std::byte* data, int threads) const;
    [[nodiscard]] uint64_t digest_rows(RowRange range, const std::byte* data) const;

    const RowSource& source_;
    RowRange used_;
    int64_t block_rows_;
    /// Reading in small slices costs it nothing, and leaves each in the cache for the digest.
    bool reads_in_slices_;

    mutable std::mutex mutex_;  ///< guards the two members below
    /// The end of each stretch that has been seen, by its beginning. No two touch.
    mutable std::map<int64_t, int64_t> seen_;
    mutable std::vector<Sum> sums_;
};

}  // namespace knn
