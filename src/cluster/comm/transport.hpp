#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace knn {

enum class Reduction { sum, min, max };

/// A stretch of a buffer, in bytes.
struct Extent {
    int64_t offset = 0;
    int64_t bytes = 0;
};

/// How a Group reaches its ranks: through MPI, or through whatever MPI a Python program has. All but rank()
/// and size() is collective, and returns when this rank's share is done. Sizes and offsets are below 2^31.
class Transport {
public:
    virtual ~Transport() = default;

    [[nodiscard]] virtual int rank() const = 0;
    [[nodiscard]] virtual int size() const = 0;

    /// The ranks that share this one's node, in the same order.
    virtual std::shared_ptr<Transport> node() = 0;

    /// Element by element, in place, with the result on every rank.
    virtual void reduce(Reduction reduction, std::span<int64_t> values) = 0;
    virtual void reduce(Reduction reduction, std::span<double> values) = 0;

    virtual void broadcast(int root, std::span<std::byte> bytes) = 0;

    /// Rank r has filled `parts[r]` of its own buffer, and afterwards every rank has every part.
    virtual void all_gather(std::span<std::byte> buffer, std::span<const Extent> parts) = 0;

    struct Message {
        int peer;
        std::span<std::byte> bytes;
    };

    /// Only the ranks that are named take part. Messages between two ranks arrive in their order.
    virtual void exchange(std::span<const Message> sent, std::span<const Message> received) = 0;
};

}  // namespace knn
