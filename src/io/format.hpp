#pragma once

// What a file format provides. format_of() and open_reader() are the only places that list the formats.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "io/listing.hpp"
#include "io/shard.hpp"

namespace knn {

class Format {
public:
    virtual ~Format() = default;

    /// In any order.
    [[nodiscard]] virtual std::vector<Candidate> candidates(const std::string& path) const = 0;

    /// Describes the shard, and throws InputError unless every row can be read truly.
    [[nodiscard]] virtual Shard probe(const ShardName& name, const ReadOptions& options) const = 0;
};

/// Judges by content, not by name. Throws InputError for a file of no known format.
const Format& format_of(const std::string& path);

/// Work that may run on any thread, beside any other task.
using ReadTask = std::function<void()>;

/// An open shard.
class ShardReader {
public:
    virtual ~ShardReader() = default;

    /// Tasks that together put the shard's `rows` at `out`, in the shard's type. They need the reader alive.
    /// Several threads may call it at once.
    [[nodiscard]] virtual std::vector<ReadTask> plan(RowRange rows, std::byte* out, int threads) = 0;
};

std::shared_ptr<ShardReader> open_reader(const Shard& shard);
/// For ReadMethod::raw, whatever the format.
std::shared_ptr<ShardReader> open_raw_reader(const Shard& shard);

/// The memory that reading a shard takes.
struct ReaderMemory {
    int64_t open_bytes = 0;  ///< for being open
    int64_t kept_bytes = 0;  ///< of decoded data, held from one read to the next
    int64_t task_bytes = 0;  ///< for each task while it runs
    int64_t tasks = 0;       ///< the most of those that can run at once
};

ReaderMemory reader_memory(const Shard& shard);

/// The file lacks the dataset. Lists the candidates.
InputError no_such_dataset(const ShardName& name);

}  // namespace knn
