#pragma once

#include <memory>
#include <mutex>

#include "core/row_source.hpp"
#include "storage/file/file_watch.hpp"
#include "storage/input/catalogue.hpp"

namespace knn {

class ShardReader;

/// A catalogue's rows. A read opens only the shards that it needs, at most 32 at once, and one stays open
/// until the next read. A shard that has vanished, shrunk or changed its shape is an InputError.
class ShardSource final : public RowSource {
public:
    explicit ShardSource(Catalogue catalogue) : catalogue_(std::move(catalogue)) {}

    [[nodiscard]] const Catalogue& catalogue() const { return catalogue_; }

    [[nodiscard]] int64_t rows() const override { return catalogue_.rows(); }
    [[nodiscard]] int64_t columns() const override { return catalogue_.columns(); }
    [[nodiscard]] ElementType type() const override { return catalogue_.type(); }
    void read(RowRange range, std::byte* out, int threads) const override;
    [[nodiscard]] int64_t scratch_bytes(int threads) const override;
    [[nodiscard]] std::string locate(int64_t row) const override;

    /// Watches the shard's files from the state in which they were probed. Only for the process that probed
    /// it, since another node may have copies of its own. A shard that is read is watched in any case.
    void watch(size_t shard) const { watch_files(catalogue_.shards()[shard]); }

    /// Throws InputError if a watched file has been modified. Returns the rows of those that may have been.
    [[nodiscard]] std::vector<RowRange> check_files() const;

private:
    void watch_files(const Shard& shard) const;
    struct Segment;

    [[nodiscard]] std::shared_ptr<ShardReader> reader_of(size_t shard) const;
    void read_segments(std::span<const Segment> segments, int threads) const;

    Catalogue catalogue_;
    mutable FileWatch watch_;
    mutable std::mutex mutex_;  ///< guards the two members below
    mutable size_t kept_shard_ = 0;
    mutable std::shared_ptr<ShardReader> kept_reader_;
};

}  // namespace knn
