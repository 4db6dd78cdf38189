#pragma once

// A source, a sink and a back end that work as usual, but can be watched and made to fail.

#include <atomic>
#include <functional>
#include <vector>

#include "core/in_memory.hpp"
#include "scan/backend.hpp"

namespace knn::test {

class ProbeSource final : public RowSource {
public:
    explicit ProbeSource(RowsView rows) : inner_(rows) {}

    [[nodiscard]] int64_t rows() const override { return inner_.rows(); }
    [[nodiscard]] int64_t columns() const override { return inner_.columns(); }
    [[nodiscard]] ElementType type() const override { return inner_.type(); }
    [[nodiscard]] std::string locate(int64_t row) const override {
        return name + " row " + std::to_string(row);
    }
    void read(RowRange range, std::byte* out, int threads) const override {
        before_read(range);
        inner_.read(range, out, threads);
        rows_read += range.size();
    }

    std::string name;
    std::function<void(RowRange)> before_read = [](RowRange) {};
    mutable std::atomic<int64_t> rows_read = 0;

private:
    MemorySource inner_;
};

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
        return inner_.forecast(shape, train, queries);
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
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override {
        before_scan(request, scans++);
        return inner_.scan(request, run);
    }

    std::function<void()> before_allocate = [] {};
    std::function<void(RowsView sample)> before_configure = [](RowsView) {};
    std::function<void(const ScanRequest&, int64_t number)> before_scan = [](const ScanRequest&, int64_t) {};
    std::atomic<int64_t> allocated_bytes = 0;
    std::atomic<int64_t> scans = 0;

private:
    Backend& inner_;
};

}  // namespace knn::test
