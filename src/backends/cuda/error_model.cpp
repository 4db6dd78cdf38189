#include "backends/cuda/error_model.hpp"

#include <cstring>
#include <random>

#include "backends/cuda/workspace.hpp"
#include "core/reference.hpp"

namespace knn::cuda {
namespace {

constexpr int query_count = 16;

uint16_t float16_bits(bool negative, int exponent, uint32_t fraction) {
    return static_cast<uint16_t>((negative ? 0x8000U : 0U) | static_cast<uint32_t>(exponent + 15) << 10U |
                                 (fraction & 0x3ffU));
}

/// Four kinds of row, in turn. Each pairing of two kinds is tested.
uint16_t provoking_value(int row, int column, std::mt19937& random) {
    const auto bits = static_cast<uint32_t>(random());
    switch (row % 4) {
        case 0:  // alike and positive: every truncation errs the same way
            return float16_bits(false, 12, bits);
        case 1:  // one large product, then products just too small to change it
            return column == 0 ? float16_bits(false, 14, 0) : float16_bits(false, row / 4 % 4, 0x3ff);
        case 2:  // cancellation
            return float16_bits((bits >> 10U) % 2 != 0, 13, bits);
        default:  // the whole range of exponents
            return float16_bits((bits >> 10U) % 2 != 0, static_cast<int>((bits >> 11U) % 29) - 14, bits);
    }
}

/// Fills the operand's first 256 rows, and returns their values.
std::vector<std::vector<double>> upload_rows(const Operand& operand, int rows, std::mt19937& random,
                                             Gpu& gpu) {
    static_assert(tile_rows == query_multiple);
    std::vector<std::byte> image(tile_rows * operand.row_bytes());
    const Operand on_host{image.data(), operand.type, operand.columns};
    std::vector<std::vector<double>> values(rows, std::vector<double>(operand.columns));
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < operand.columns; ++column) {
            const uint16_t bits = provoking_value(row, column, random);
            std::memcpy(on_host.at(row, 2 * column), &bits, sizeof bits);
            widen(on_host.at(row, 2 * column), ElementType::float16, std::span(&values[row][column], 1));
        }
    }
    copy(operand.data, image.data(), std::ssize(image), gpu.stream());
    gpu.synchronize();
    return values;
}

template <typename T>
std::vector<T> download(const T* array, int64_t count, Gpu& gpu) {
    std::vector<T> values(count);
    copy(values.data(), array, count * static_cast<int64_t>(sizeof(T)), gpu.stream());
    gpu.synchronize();
    return values;
}

double dot(std::span<const double> a, std::span<const double> b) {
    return -reference_key(Metric::inner_product, a, b);
}

double measure_at_width(Gpu& gpu, Filter filter, int columns) {
    const Shape shape{{Metric::inner_product, 1}, columns, ElementType::uint8, ElementType::uint8};
    HeldRows held({Side::train, shape, filter, tile_rows});
    Workspace workspace({Side::query, shape, filter, query_count});
    for (Operand* operand : {&held.train.operand, &workspace.operand})
        *operand = {operand->data, filter.type, columns};
    const Queries& queries = workspace.queries;
    std::mt19937 random(columns);
    const auto query_values = upload_rows(workspace.operand, query_count, random, gpu);
    const auto train_values = upload_rows(held.train.operand, tile_rows, random, gpu);

    const std::vector pass_all(query_count, CutTerms{-INFINITY, 0, 0, 1});
    copy(queries.terms, pass_all.data(), query_count * sizeof(CutTerms), gpu.stream());
    copy(held.train.tile_terms, pass_all.data(), sizeof(CutTerms), gpu.stream());
    check(cudaMemsetAsync(queries.counts, 0, query_count * sizeof(int), gpu.stream()), "starting");
    gpu.run([&](Launch launch) {
        filter.enqueue(launch, filter.certificate(shape),
                       {workspace.operand, {nullptr, 0, query_count}, queries, held.train, {0, 1, 1, 0, 1}});
    });
    if (download(queries.counts, query_count, gpu) != std::vector(query_count, tile_rows)) return INFINITY;
    const auto places = download(queries.places, queries.first_candidate(query_count), gpu);
    const auto sums = download(queries.values, queries.first_candidate(query_count), gpu);

    std::vector<double> train_lengths;
    train_lengths.reserve(tile_rows);
    for (const auto& x : train_values) train_lengths.push_back(std::sqrt(dot(x, x)));
    double worst = 0;
    for (int query = 0; query < query_count; ++query) {
        const auto& q = query_values[query];
        const double allowance = tensor_core_error(columns) * std::sqrt(dot(q, q));
        for (int64_t i = queries.first_candidate(query); i < queries.first_candidate(query) + tile_rows;
             ++i) {
            const double error = std::fabs(sums[i].accumulator - dot(q, train_values.at(places[i])));
            if (std::isnan(error)) return INFINITY;
            worst = std::max(worst, error / (allowance * train_lengths[places[i]]));
        }
    }
    return worst;
}

}  // namespace

double measure_tensor_core_error(Gpu& gpu, CudaKernel kernel) {
    // One instruction, and a long chain of them.
    const Filter filter{kernel, OperandType::float16};
    return std::max(measure_at_width(gpu, filter, 16), measure_at_width(gpu, filter, 512));
}

}  // namespace knn::cuda
