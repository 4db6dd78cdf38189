#pragma once

// A sink and a back end that work as usual, but can be watched and made to fail.

#include <atomic>
#include <functional>
#include <vector>

#include "core/result_sink.hpp"
#include "scan/backend.hpp"
#include "tests/support/probe_source.hpp"

namespace knn::test {

class ProbeSink final : public ResultSink {
public:
    void write(RowRange queries, std::span<const Neighbor> batch, int /*threads*/) override {
        before_write(queries);
        lists.insert(lists.end(), batch.begin(), batch.end());
        is_in_order = is_in_order && queries.begin == queries_written;
        queries_written = queries.end;
    }

    std::function<void(RowRange)> before_write = [](RowRange) {};
    std::vector<Neighbor> lists;
    int64_t queries_written = 0;
    bool is_in_order = true;
};

class ProbeBackend final : public Backend {
public:
    explicit ProbeBackend(Backend& inner) : inner_(inner) {}

    [[nodiscard]] Forecast forecast(const Shape& shape, RowsView train, RowsView queries) const override {
        if (!method) return inner_.forecast(shape, train, queries);
        return method == Method::tree ? Forecast{.tree = Cost{}} : Forecast{.filter = Cost{}};
    }
    [[nodiscard]] Footprint footprint(const Shape& shape) const override { return inner_.footprint(shape); }
    [[nodiscard]] std::string filter_name() const override { return inner_.filter_name(); }
    HostBuffer allocate_host(int64_t bytes) override {
        before_allocate();
        allocated_bytes += bytes;
        return inner_.allocate_host(bytes);
    }
    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override {
        before_configure(sample);
        inner_.configure(shape, sizes, sample);
    }
    void ask(const Shape& shape, int64_t batch_rows) override { inner_.ask(shape, batch_rows); }
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override {
        before_scan(request, scans++);
        return inner_.scan(request, run);
    }

    /// The only one that it offers.
    std::optional<Method> method;
    std::function<void()> before_allocate = [] {};
    std::function<void(RowsView sample)> before_configure = [](RowsView) {};
    std::function<void(const ScanRequest&, int64_t number)> before_scan = [](const ScanRequest&, int64_t) {};
    std::atomic<int64_t> allocated_bytes = 0;
    std::atomic<int64_t> scans = 0;

private:
    Backend& inner_;
};

}  // namespace knn::test
