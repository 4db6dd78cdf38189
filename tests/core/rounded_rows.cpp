#include "tests/core/rounded_rows.hpp"

#include <algorithm>
#include <optional>

#include "core/reference.hpp"
#include "tests/support/data.hpp"

namespace knn::test {
namespace {

double largest_magnitude(const std::vector<double>& values) {
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::fabs(value));
    return largest;
}

double round_to(Operand operand, double value) {
    if (operand == Operand::float32) return static_cast<float>(value);
    if (operand == Operand::int8) return std::clamp(std::rint(value), -127.0, 127.0);
    const uint16_t bits = to_float16(std::clamp(value, -65504.0, 65504.0));
    widen(reinterpret_cast<const std::byte*>(&bits), ElementType::float16, std::span(&value, 1));
    return value;
}

/// Without `shared_scale`, each row gets the one that suits it.
ModelRow round_row(ModelFilter filter, std::vector<double> point, const std::vector<double>& coordinates,
                   std::optional<float> shared_scale) {
    const double largest = largest_magnitude(coordinates);
    const auto own_scale =
        static_cast<float>(std::clamp<double>(largest / 127, min_row_scale, max_row_scale));
    const float scale = filter.operand == Operand::float32 ? 1 : shared_scale.value_or(own_scale);
    ModelRow row{std::move(point)};
    RoundingMeter meter;
    RoundingMeter other_part;
    for (const double coordinate : coordinates) {
        row.stored.push_back(largest > max_coordinate ? 0 : round_to(filter.operand, coordinate / scale));
        meter.add(filter.metric, coordinate, row.stored.back() * scale);
        std::swap(meter, other_part);
    }
    meter.merge(filter.metric, other_part);
    row.rounded = meter.finish(filter.metric, scale);
    return row;
}

float accumulation_error(Operand operand, int64_t columns) {
    if (operand == Operand::int8) return 0;
    return operand == Operand::float32 ? float32_error(columns) : tensor_core_error(columns);
}

/// The first row is the query.
Scene make_scene(ModelFilter filter, const Table& rows, const Frame& frame,
                 std::optional<float> shared_scale) {
    const int64_t columns = rows.columns();
    Scene scene{{filter.metric, filter.score, accumulation_error(filter.operand, columns)}, frame};
    for (int64_t i = 0; i < rows.rows(); ++i) {
        std::vector<double> point(columns);
        load_point(filter.metric, rows.view(), i, point);
        std::vector<double> coordinates(columns);
        for (int64_t j = 0; j < columns; ++j) coordinates[j] = (point[j] - frame.centre[j]) * frame.scale;
        if (i > 0) {
            scene.train.push_back(round_row(filter, point, coordinates, shared_scale));
            continue;
        }
        double shift_magnitude = 0;
        if (filter.metric == Metric::inner_product) {
            scene.map.query_scale = unit_scale(largest_magnitude(point));
            for (int64_t j = 0; j < columns; ++j) {
                coordinates[j] = point[j] * scene.map.query_scale;
                scene.map.shift += point[j] * frame.centre[j];
                shift_magnitude += std::fabs(point[j] * frame.centre[j]);
            }
        }
        scene.query = round_row(filter, point, coordinates, shared_scale);
        scene.query.rounded.margin =
            key_margin(filter.metric, columns, frame.scale, scene.map, shift_magnitude);
    }
    return scene;
}

/// Favours the places where a float32, a float64 or a square of one underflows or overflows.
int random_exponent(Random& random) {
    constexpr std::array edges{-1070, -1022, -537, -511, -149, -126, -63, 0, 0, 0, 40, 64, 127, 495};
    if (random.below(4) == 0) return static_cast<int>(random.below(1570)) - 1074;
    return edges[random.below(edges.size())] + static_cast<int>(random.below(9)) - 4;
}

Table adversarial_rows(Random& random, int64_t columns, int exponent) {
    const double offset =
        random.below(2) == 0 ? 0 : std::ldexp(1, exponent + static_cast<int>(random.below(56)));
    // Small integers lose nothing in rounding, so no residual hides an error in the arithmetic.
    const bool is_whole = random.below(3) == 0;
    Table rows(ElementType::float64, 10, columns, [](int64_t, int64_t) { return 0; });
    for (int64_t i = 0; i < rows.rows(); ++i) {
        const int64_t kind = i == 0 ? random.below(3) : random.below(7);
        const int64_t earlier = random.below(std::max<int64_t>(i, 1));
        const double outlier = std::ldexp(1, random_exponent(random));
        const double nudge = std::ldexp(1, -static_cast<int>(random.below(54)));
        for (int64_t j = 0; j < columns; ++j) {
            const double noise = is_whole ? std::rint(random.normal() * 40) / 32 : random.normal();
            const double plain = offset + std::ldexp(noise, exponent);
            const double copy = rows.at(earlier, j);
            const std::array values{
                plain, plain, noise * outlier, copy, copy + plain * nudge, copy * (1 + nudge), -copy};
            rows.set(i, j, std::clamp(values.at(kind), -max_magnitude, max_magnitude));
        }
        if (rows.at(i, 0) == 0) rows.set(i, 0, 5e-324);
    }
    return rows;
}

}  // namespace

std::vector<ModelFilter> model_filters() {
    std::vector<ModelFilter> filters;
    for (const Metric metric : numeric_metrics) {
        if (metric != Metric::inner_product)
            filters.push_back({metric, Score::negated_difference, Operand::float32});
        if (metric == Metric::manhattan || metric == Metric::chebyshev) continue;
        for (const Operand operand : {Operand::float32, Operand::float16, Operand::int8}) {
            filters.push_back({metric, Score::dot, operand});
        }
    }
    return filters;
}

double Scene::key(const ModelRow& row) const {
    return reference_key(certificate.metric, query.point, row.point);
}

long double Scene::level(double key) const {
    const long double wide = key;
    if (certificate.is_inner_product()) return (wide + map.shift) * map.query_scale * frame.scale;
    if (certificate.metric == Metric::cosine) return std::sqrt(2 * wide) * frame.scale;
    return (certificate.is_squared() ? std::sqrt(wide) : wide) * frame.scale;
}

float Scene::accumulator(const ModelRow& row, double push) const {
    long double score = 0;
    long double query_squares = 0;
    long double row_squares = 0;
    for (size_t j = 0; j < row.stored.size(); ++j) {
        const long double a = query.stored[j];
        const long double b = row.stored[j];
        query_squares += a * a;
        row_squares += b * b;
        if (certificate.score == Score::dot) {
            score += a * b;
        } else if (certificate.metric == Metric::chebyshev) {
            score = std::min(score, -std::fabs(a - b));
        } else {
            score -= certificate.is_squared() ? (a - b) * (a - b) : std::fabs(a - b);
        }
    }
    const long double size =
        certificate.score == Score::dot ? std::sqrt(query_squares * row_squares) : -score;
    const long double allowed = size * certificate.error;
    auto pushed = static_cast<float>(score + push * allowed);
    if (allowed > 0 && std::fabs(pushed - score) > allowed)
        pushed = std::nextafter(pushed, static_cast<float>(score));
    return std::isnormal(pushed) ? pushed : 0;  // as a device that flushes would
}

Scene adversarial_scene(ModelFilter filter, int64_t columns, uint64_t seed) {
    Random random(seed);
    const Table rows = adversarial_rows(random, columns, random_exponent(random));
    Frame frame = choose_frame(filter.metric, rows.view().slice({1, 2 + random.below(9)}));
    if (random.below(3) == 0) std::ranges::fill(frame.centre, 0);
    // Around the ends of float16's and float32's ranges, and around max_coordinate.
    constexpr std::array misfits{0, 0, 0, 0, -140, -63, -20, 15, 39, 600, -600};
    const int misfit = misfits[random.below(misfits.size())] + static_cast<int>(random.below(5)) - 2;
    frame.scale = std::clamp(std::ldexp(frame.scale, misfit), 0x1p-600, 0x1p900);
    constexpr std::array shared_scales{1.0F, 0x1p-7F, 0x1p-7F, 0.013F, min_row_scale, max_row_scale};
    std::optional<float> shared_scale;
    if (random.below(2) == 0) shared_scale = shared_scales[random.below(shared_scales.size())];
    return make_scene(filter, rows, frame, shared_scale);
}

Scene easy_scene(ModelFilter filter, int64_t rows, int64_t columns) {
    const Table table = random_rows(ElementType::float64, 1 + rows, columns, 1);
    return make_scene(filter, table, choose_frame(filter.metric, table.view()), std::nullopt);
}

}  // namespace knn::test
