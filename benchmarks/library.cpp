// The library call with a C interface, for ours.py. It is part of the benchmark, not a public interface.

#include <string>

#include "cluster/placement.hpp"
#include "cluster/search.hpp"
#include "core/in_memory.hpp"

namespace {

/// ours.py mirrors this.
struct Call {
    const std::byte* train;
    const std::byte* queries;
    int64_t train_rows;
    int64_t query_rows;
    int64_t columns;
    int64_t is_float64;
    int64_t is_self_join;
    const char* metric;
    int64_t k;
    /// For these three, 0 leaves the default.
    int64_t memory_bytes;
    int64_t device_bytes;
    int64_t threads;
    int64_t* neighbors;
    double* distances;

    double scan_seconds;
    double read_wait_seconds;
    double longest_launch_seconds;
    int64_t reranked_pairs;
    /// The filter's name, or the error. Valid until the next call.
    const char* text;
};

struct Searcher {
    std::string backend;
    knn::PlacedRank rank;
    std::string text;
};

void run(Searcher& searcher, Call& call) {
    const knn::Group group = knn::Group::solo();
    if (!searcher.rank.backend) {
        knn::PlacementOptions placement{knn::parse_backend(searcher.backend)};
        if (call.threads > 0) placement.threads = static_cast<int>(call.threads);
        searcher.rank = knn::place_rank(group, placement);
    }
    knn::SearchOptions options{searcher.rank.placement.budget};
    if (call.memory_bytes > 0) options.budget.memory_bytes = call.memory_bytes;
    if (call.device_bytes > 0) options.budget.device_bytes = call.device_bytes;

    const auto type = call.is_float64 != 0 ? knn::ElementType::float64 : knn::ElementType::float32;
    const knn::MemorySource train({call.train, call.train_rows, call.columns, type});
    const knn::MemorySource queries({call.queries, call.query_rows, call.columns, type});
    const knn::Question question{knn::parse_metric(call.metric), call.k, call.is_self_join != 0};
    const auto entries = static_cast<size_t>(call.query_rows * call.k);
    knn::MemorySink sink(question, {call.neighbors, entries}, {call.distances, entries});

    const knn::SearchReport report =
        knn::search(group, *searcher.rank.backend, train, queries, &sink, question, options);
    call.scan_seconds = report.seconds.scan;
    call.read_wait_seconds = report.seconds.read_wait;
    call.longest_launch_seconds = report.longest_launch_seconds;
    call.reranked_pairs = report.pairs.reranked;
    searcher.text = report.filter_name;
}

}  // namespace

extern "C" {

void* knn_open(const char* backend) {
    return new Searcher{backend};
}

void knn_close(void* searcher) {
    delete static_cast<Searcher*>(searcher);
}

/// Returns false on failure.
bool knn_search(void* opened, void* arguments) {
    Searcher& searcher = *static_cast<Searcher*>(opened);
    Call& call = *static_cast<Call*>(arguments);
    bool succeeded = true;
    try {
        run(searcher, call);
    } catch (const std::exception& error) {
        searcher.text = error.what();
        succeeded = false;
    }
    call.text = searcher.text.c_str();
    return succeeded;
}
}
