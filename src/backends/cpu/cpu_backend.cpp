#include "backends/cpu/cpu_backend.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "backends/cpu/search.hpp"
#include "core/error.hpp"
#include "scan/tree/host_engine.hpp"

namespace knn {
namespace {

class CpuBackend final : public Backend {
public:
    CpuBackend(const cpu::Kernels& kernels, int threads, const CpuOptions& options)
        : kernels_(kernels),
          threads_(threads),
          filter_(options.filter),
          joins_eagerly_(options.joins_eagerly) {}

    [[nodiscard]] Forecast forecast(const Shape& shape, RowsView /*train*/,
                                    RowsView /*queries*/) const override {
        const std::vector<cpu::FilterChoice> ladder = cpu::filter_ladder(kernels_, shape, filter_);
        return {.filter = cpu::filter_cost(ladder[cpu::first_rung(ladder)], shape, threads_)};
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        return cpu::Search::footprint(setting(shape), cpu::filter_ladder(kernels_, shape, filter_));
    }

    HostBuffer allocate_host(int64_t bytes) override { return {allocate_aligned(bytes), FreeAligned{}}; }

    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override {
        search_.reset();
        search_ = std::make_unique<cpu::Search>(setting(shape), cpu::filter_ladder(kernels_, shape, filter_),
                                                sizes, sample);
    }

    void ask(const Shape& shape, int64_t batch_rows) override { search_->ask(shape, batch_rows); }

    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override {
        return search_->scan(request, run);
    }

    [[nodiscard]] std::string filter_name() const override {
        return search_ ? fmt::format("{} {}", cpu::filter_label(search_->filter()), kernels_.name) : "none";
    }

private:
    [[nodiscard]] cpu::Setting setting(const Shape& shape) const {
        return {.kernels = &kernels_, .shape = shape, .threads = threads_, .joins_eagerly = joins_eagerly_};
    }

    const cpu::Kernels& kernels_;
    int threads_;
    std::optional<CpuFilter> filter_;
    bool joins_eagerly_;
    std::unique_ptr<cpu::Search> search_;
};

std::string processor_model() {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
        const size_t separator = line.find(": ");
        if (line.starts_with("model name") && separator != std::string::npos)
            return line.substr(separator + 2);
    }
    return "CPU";
}

}  // namespace

std::string cpu_description() {
    return fmt::format("{} ({})", processor_model(), cpu::supported_kernels().front().name);
}

std::vector<std::string> cpu_instruction_sets() {
    std::vector<std::string> names;
    for (const cpu::Kernels& kernels : cpu::supported_kernels()) names.push_back(kernels.name);
    return names;
}

std::unique_ptr<Backend> make_cpu_backend(int threads, const CpuOptions& options) {
    for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
        if (options.instruction_set.value_or(kernels.name) != kernels.name) continue;
        threads = std::max(threads, 1);
        return tree::with_trees(std::make_unique<CpuBackend>(kernels, threads, options),
                                tree::make_host_engine(kernels, threads));
    }
    throw Error(fmt::format("this processor has no instruction set '{}'. Use one of: {}.",
                            options.instruction_set.value_or(""), fmt::join(cpu_instruction_sets(), ", ")));
}

}  // namespace knn
