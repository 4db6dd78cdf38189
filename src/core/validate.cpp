#include "core/validate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace knn {

bool may_be_skipped(Metric metric, std::span<const double> values) {
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return true;
    const double level = metric == Metric::correlation ? values.front() : 0;
    return searched_metric(metric) == Metric::cosine &&
           std::ranges::all_of(values, [&](double value) { return value == level; });
}

bool is_valid_row(Metric metric, std::span<const double> values) {
    return std::ranges::all_of(values, is_valid_value) && !may_be_skipped(metric, values) &&
           (metric != Metric::great_circle || values.size() != 2 || std::fabs(values[1]) <= 90);
}

void check_element_types(Metric metric, ElementType train, ElementType queries) {
    if (metric != Metric::hamming || (train == ElementType::uint8 && queries == ElementType::uint8)) return;
    throw InputError(
        fmt::format("--metric hamming counts bits in booleans or in bytes, and the {} are of another type. "
                    "Store them as booleans, or eight bits a uint8. On values that are all 0 or 1, --metric "
                    "manhattan gives the same distances.",
                    train != ElementType::uint8 ? "training rows" : "queries"));
}

void check_sides(Metric metric, const RowSource& train, const RowSource& queries) {
    if (train.columns() != queries.columns()) {
        throw InputError(fmt::format(
            "the training rows have {} columns and the queries have {}. Both sides need the same columns.",
            train.columns(), queries.columns()));
    }
    if (train.columns() < 1 || train.columns() > max_columns) {
        throw InputError(fmt::format("the rows have {} columns, and a search takes from 1 to {}.",
                                     train.columns(), max_columns));
    }
    check_element_types(metric, train.type(), queries.type());
}

void check_geometry(const Question& question, int64_t columns) {
    if (question.metric == Metric::great_circle && columns != 2) {
        throw InputError(
            fmt::format("--metric great-circle takes two columns, longitude then latitude, and the rows have "
                        "{}. Choose those two.",
                        columns));
    }
    if (!question.is_periodic()) return;
    if (!is_euclidean(question.metric)) {
        throw InputError(fmt::format(
            "--box does not apply to --metric {}. Use euclidean or sqeuclidean, or leave --box out.",
            metric_name(question.metric)));
    }
    if (std::ssize(question.box) != columns) {
        throw InputError(
            fmt::format("--box has {} lengths, and the rows have {} columns. Give one length for all, or one "
                        "a column, with 0 for an open column.",
                        question.box.size(), columns));
    }
    for (const double length : question.box) {
        if (length >= 0 && length <= max_magnitude) continue;
        throw InputError(
            fmt::format("--box has the length {}. Give lengths up to {}, with 0 for an open column.", length,
                        max_magnitude));
    }
}

void check_radius(Metric metric, double radius) {
    if (radius >= 0 || (metric == Metric::inner_product && std::isfinite(radius))) return;
    throw InputError(fmt::format("--radius is {}, and no distance under --metric {} is that small. Give {}.",
                                 radius, metric_name(metric),
                                 metric == Metric::inner_product ? "a finite number" : "0 or more"));
}

InvalidRow::InvalidRow(Side side, int64_t row)
    : InputError(fmt::format("{} row {} has no distance", side == Side::train ? "training" : "query", row)),
      side_(side),
      row_(row) {}

InputError explain_invalid_row(Metric metric, const RowSource& source, int64_t row) {
    std::vector<std::byte> stored(source.row_bytes());
    source.read({row, row + 1}, stored.data(), 1);
    std::vector<double> values(source.columns());
    widen(stored.data(), source.type(), values);

    const std::string place = source.locate(row);
    if (is_valid_row(metric, values)) {
        return InputError(
            fmt::format("{} changed during the search. Run it again once the file is whole.", place));
    }
    const auto bad = std::ranges::find_if_not(values, is_valid_value);
    constexpr std::string_view skipping = "Leave such rows out with --skip-invalid";
    if (bad == values.end() && metric == Metric::great_circle) {
        return InputError(
            fmt::format("{} has the latitude {}, which is beyond ±90. Give longitude then latitude, in that "
                        "order and in degrees.",
                        place, values[1]));
    }
    if (bad == values.end()) {
        return InputError(fmt::format("{} is {}. {}, or use another --metric.", place,
                                      metric == Metric::cosine ? "a zero vector, which has no cosine"
                                                               : "constant, so it has no correlation",
                                      skipping));
    }
    const auto column = bad - values.begin();
    if (std::isfinite(*bad)) {
        return InputError(
            fmt::format("{} holds {} in column {}, and the largest magnitude is {}. Rescale the data.", place,
                        *bad, column, max_magnitude));
    }
    return InputError(fmt::format("{} holds {} in column {}. {}, or give it a finite value.", place,
                                  std::isnan(*bad) ? "NaN" : "infinity", column, skipping));
}

}  // namespace knn
