#pragma once

// What a back end provides so that with_trees() can prune on it.

#include "kernels/tree/tree.hpp"
#include "scan/backend.hpp"

namespace knn::tree {

/// Rough times, for forecasts.
struct Speeds {
    /// Putting one row, or query, in its place in the order.
    double ordering_seconds;
    /// Finding and delivering one neighbour, apart from the pairs that are measured.
    double neighbor_seconds;
    /// One column of a pair.
    double value_seconds;
    /// What each entry of a list adds to neighbor_seconds, where lists are kept sorted.
    double entry_seconds = 0;
    /// A pair costs no more in a tree that outgrows the caches.
    bool hides_latency = false;
};

/// Is told how many more queries are through a tree, and how many more pairs were measured. If it returns
/// false, the search of the tree is given up. Several threads may call it at once.
using Watcher = std::function<bool(int64_t queries, int64_t pairs)>;

/// Trees lie in *slots*, counted from 0. All functions throw Error.
class Engine {
public:
    virtual ~Engine() = default;

    /// For the report.
    [[nodiscard]] virtual std::string name() const = 0;
    [[nodiscard]] virtual Speeds speeds() const = 0;
    [[nodiscard]] virtual bool serves(const Shape& /*shape*/) const { return true; }
    /// Without the preferences, and with room to build a tree of all the slots.
    [[nodiscard]] virtual Footprint footprint(const Shape& shape) const = 0;

    /// There are sizes.device_rows slots, and no tree has more than `tree_rows` rows.
    virtual void configure(const Shape& shape, const Sizes& sizes, int64_t tree_rows) = 0;
    /// As in Backend. It must follow configure().
    virtual void ask(const Shape& shape, int64_t batch_rows) = 0;
    /// Frees what those two took.
    virtual void release() = 0;

    /// Takes some rows of the span that is built next.
    virtual void stage(Span span, Chunk chunk) = 0;
    /// It or stage() throws InvalidRow.
    virtual void build(Span span) = 0;

    /// Orders a batch's queries. Throws InvalidRow.
    virtual void load(Batch batch) = 0;
    /// Starts the lists of the batch that was loaded last. `request` stays valid until finish().
    virtual void begin(const ScanRequest& request) = 0;
    /// In the last tree, it may already leave finished lists in the request.
    virtual void search(Span span, bool is_last, const Watcher& watcher) = 0;
    /// Leaves the lists in the request.
    virtual void finish() = 0;

    /// After a failure: waits until nothing uses the caller's memory any more.
    virtual void quiesce() noexcept {}
    /// The longest since the last call.
    virtual double take_longest_launch_seconds() { return 0; }
};

/// A back end that leaves Method::filter to `filter`, and serves Method::tree with `engine`, which may refer
/// to it. Reads KNN_PRUNING, which takes the choice of method from forecasts. Throws InputError.
/// `stand_in` takes the shapes that `engine` does not serve.
std::unique_ptr<Backend> with_trees(std::unique_ptr<Backend> filter, std::unique_ptr<Engine> engine,
                                    std::unique_ptr<Engine> stand_in = nullptr);

}  // namespace knn::tree
