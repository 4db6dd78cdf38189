#pragma once

// A model of any back end that keeps the certificate's rules, on data chosen to break it.

#include <vector>

#include "core/certificate.hpp"
#include "core/frame.hpp"

namespace knn::test {

enum class Operand { float32, float16, int8 };

struct ModelFilter {
    Metric metric;
    Score score;
    Operand operand;
};

/// Every combination that the certificate allows.
std::vector<ModelFilter> model_filters();

struct ModelRow {
    /// As from load_point().
    std::vector<double> point;
    std::vector<double> stored;
    RoundedRow rounded;
};

/// A query and some training rows, rounded in one frame.
struct Scene {
    Certificate certificate;
    Frame frame;
    KeyMap map;
    ModelRow query;
    std::vector<ModelRow> train;

    [[nodiscard]] double key(const ModelRow& row) const;
    [[nodiscard]] long double level(double key) const;
    /// The score of the stored numbers, off by `push` times the most that the error model allows.
    [[nodiscard]] float accumulator(const ModelRow& row, double push) const;
};

/// Magnitudes, frames, scales and coincidences of every kind, drawn from the seed.
Scene adversarial_scene(ModelFilter filter, int64_t columns, uint64_t seed);

/// Bell-shaped rows in a fitting frame.
Scene easy_scene(ModelFilter filter, int64_t rows, int64_t columns);

}  // namespace knn::test
