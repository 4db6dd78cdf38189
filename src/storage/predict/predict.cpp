#include "storage/predict/predict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/validate.hpp"
#include "storage/export/conventions.hpp"
#include "storage/export/hdf5_output.hpp"
#include "storage/export/list_stream.hpp"
#include "storage/predict/classes.hpp"
#include "storage/predict/row_store.hpp"
#include "storage/predict/vote.hpp"

namespace knn {
namespace {

constexpr int64_t piece_values = int64_t{1} << 18;
/// What a batch holds, counted in values of about 8 bytes.
constexpr int64_t batch_values = int64_t{1} << 22;
/// What each neighbour takes of that besides its labels: its row, its distance and its place in a gather.
constexpr int64_t values_per_entry = 4;

/// The steps that classification and regression share. `Value` is what is stored for a label or a target.
template <typename Value>
class Predictor {
public:
    /// Called for a stretch of the training rows, and returns their values.
    using Reader = std::function<std::vector<Value>(RowRange rows)>;
    /// Called for each query of a batch, on several threads. `values` has a row a neighbour, and may be
    /// empty.
    using Rule = std::function<void(int64_t query, std::span<const double> weights, std::span<Value> values)>;

    Predictor(const ResultReader& result, const WatchedLabels& labels, const PredictOptions& options,
              const Destination& destination, const Reader& read)
        : result_(result),
          labels_(labels),
          source_(labels.source()),
          options_(options),
          destination_(destination),
          store_(result.header().train_range(), source_.columns() * int64_t{sizeof(Value)},
                 options.store_bytes, folder_of(destination.path)) {
        const RowRange rows = result.header().train_range();
        const int64_t piece_rows = divide_up(piece_values, source_.columns());
        for (int64_t begin = rows.begin; begin < rows.end; begin += piece_rows) {
            const std::vector<Value> values = read({begin, std::min(begin + piece_rows, rows.end)});
            store_.append(std::as_bytes(std::span(values)));
        }
    }

    /// Records how the predictions were made, and adds their array.
    void describe(Hdf5Output& file, ArrayType type) const {
        const ResultHeader& header = result_.header();
        if (options_.k || header.goal.aim == Aim::nearest)
            file.set_attribute("/", "k", options_.k.value_or(header.question.k));
        file.set_attribute("/", "weights", options_.weigh_by_distance ? "distance" : "uniform");
        if (header.query_rows) {
            file.set_attribute("/", "query_rows",
                               std::vector{header.query_rows->begin, header.query_rows->end});
        }
        std::vector shape{header.queries()};
        if (!source_.one_dimensional()) shape.push_back(source_.columns());
        file.add_array("predictions", type, shape);
    }

    /// The most queries in a batch, where each has this many values of output.
    [[nodiscard]] int64_t batch_queries(int64_t output_values) const {
        const int64_t query_values =
            std::min(k(), result_.header().question.k) * entry_values() + output_values;
        return std::clamp<int64_t>(batch_values / query_values, 1,
                                   std::max<int64_t>(result_.header().queries(), 1));
    }

    /// Applies `rule` to a batch and then calls `write` with its size, batch after batch.
    void run(int64_t batch_queries, const Rule& rule,
             const std::function<void(int64_t queries)>& write) const {
        const int64_t columns = source_.columns();
        std::vector<Value> values;
        const auto predict = [&](const ListBatch& batch) {
            values.resize(batch.neighbors.size() * columns);
            store_.gather(batch.neighbors, std::as_writable_bytes(std::span(values)));
            const int64_t parts = std::min<int64_t>(options_.threads, batch.queries.size());
            parallel_for(options_.threads, parts, [&](int64_t index, int /*thread*/) {
                const RowRange part = even_part(batch.queries, parts, index);
                std::vector<double> weights;
                for (int64_t query = part.begin; query < part.end; ++query) {
                    const RowRange entries = batch.entries_of(query);
                    weights.assign(entries.size(), 1);
                    if (options_.weigh_by_distance && !entries.empty())
                        weigh_by_distance(std::span(batch.distances).subspan(entries.begin, entries.size()),
                                          weights);
                    rule(query - batch.queries.begin, weights,
                         std::span(values).subspan(entries.begin * columns, entries.size() * columns));
                }
            });
            write(batch.queries.size());
            destination_.report(share_of(batch.queries.end, result_.header().queries()));
        };
        for_each_batch(result_, predict, {k(), batch_values / entry_values(), batch_queries});
        // What was read is not kept, so a file that only may have changed cannot be compared.
        if (const std::vector<std::string> doubtful = labels_.check_files(); !doubtful.empty()) {
            throw InputError(
                fmt::format("{} was changed while it was in use. Run again once nothing writes to it.",
                            doubtful.front()));
        }
    }

private:
    [[nodiscard]] int64_t k() const { return options_.k.value_or(INT64_MAX); }
    [[nodiscard]] int64_t entry_values() const { return values_per_entry + source_.columns(); }

    const ResultReader& result_;
    const WatchedLabels& labels_;
    const LabelSource& source_;
    const PredictOptions& options_;
    const Destination& destination_;
    RowStore store_;
};

template <typename Label>
std::vector<Label> read_labels(const WatchedLabels& labels, RowRange rows) {
    if constexpr (std::is_same_v<Label, std::string>) {
        return labels.source().read_texts(rows);
    } else {
        const std::vector<int64_t> integers =
            labels.read_whole_numbers(rows, "To average numbers, give them as --targets.");
        return std::vector<Label>(integers.begin(), integers.end());
    }
}

/// For a query without neighbours: the empty text or −1, or the nearest thing to it that is no class.
template <typename Label>
Label no_label(const std::vector<Label>& classes) {
    Label label{};
    if constexpr (std::is_integral_v<Label>) --label;
    while (std::ranges::binary_search(classes, label)) {
        if constexpr (std::is_integral_v<Label>) {
            --label;
        } else {
            label += '?';
        }
    }
    return label;
}

template <typename Label>
int64_t classify_as(ArrayType type, const ResultReader& result, const WatchedLabels& labels,
                    const PredictOptions& options, const Destination& destination) {
    const int64_t outputs = labels.source().columns();
    ClassCoder<Label> coder;
    const Predictor<uint32_t> predictor(result, labels, options, destination, [&](RowRange rows) {
        std::vector<uint32_t> codes;
        for (const Label& label : read_labels<Label>(labels, rows)) {
            try {
                codes.push_back(coder.code_of(label));
            } catch (const AmbiguousLabel& error) {
                throw error.at(labels.source().locate(rows.begin + std::ssize(codes) / outputs));
            }
            if (coder.size() <= max_classes) continue;
            throw InputError(fmt::format(
                "the labels have more than {} classes by {}. Name a column of classes, or "
                "average numbers with --targets.",
                max_classes, labels.source().locate(rows.begin + (std::ssize(codes) - 1) / outputs)));
        }
        return codes;
    });
    const Classes<Label> classes = coder.sorted();
    const int64_t queries = result.header().queries();
    const int64_t shares = outputs * coder.size();

    Hdf5Output file(destination, 8 * static_cast<double>(queries) * static_cast<double>(outputs + shares));
    predictor.describe(file, type);
    file.add_array("classes", type, {coder.size()});
    file.append("classes", classes.labels);
    std::vector<Label> outcomes = classes.labels;
    outcomes.push_back(no_label(classes.labels));
    if (result.header().may_be_short()) {
        file.add_array("no_prediction", type, {});
        file.append("no_prediction", std::span<const Label>(outcomes).last(1));
    }
    file.add_array(
        "probabilities", ArrayType::float64,
        outputs == 1 ? std::vector{queries, coder.size()} : std::vector{queries, outputs, coder.size()});

    const int64_t batch_queries = predictor.batch_queries(outputs * int64_t{sizeof(Label)} + shares);
    std::vector<double> probabilities(batch_queries * shares);
    std::vector<uint32_t> winners(batch_queries * outputs);
    predictor.run(
        batch_queries,
        [&](int64_t query, std::span<const double> weights, std::span<uint32_t> codes) {
            for (uint32_t& code : codes) code = classes.index_of_code[code];
            vote(weights, codes, std::span(probabilities).subspan(query * shares, shares),
                 std::span(winners).subspan(query * outputs, outputs));
        },
        [&](int64_t count) {
            std::vector<Label> predictions(count * outputs);
            for (size_t i = 0; i < predictions.size(); ++i) predictions[i] = outcomes[winners[i]];
            file.append("predictions", predictions);
            file.append("probabilities", std::span(probabilities).first(count * shares));
        });
    file.commit();
    return coder.size();
}

std::vector<double> read_targets(const LabelSource& targets, RowRange rows) {
    std::vector<double> values = targets.read_reals(rows);
    const auto bad = std::ranges::find_if_not(values, is_valid_value);
    if (bad == values.end()) return values;
    const std::string place = targets.locate(rows.begin + (bad - values.begin()) / targets.columns());
    if (std::isfinite(*bad)) {
        throw InputError(fmt::format("{} holds {}, and the largest magnitude is {}. Rescale the targets.",
                                     place, *bad, max_magnitude));
    }
    throw InputError(fmt::format("{} holds {}. Give it a finite target, or search without that row.", place,
                                 std::isnan(*bad) ? "NaN" : "infinity"));
}

}  // namespace

void check_prediction(const ResultReader& result, const PredictOptions& options) {
    require_lists(result, "predict");
    const Question question = result.header().question;
    if (result.header().goal.aim == Aim::nearest && options.k > question.k) {
        throw InputError(
            fmt::format("-k is {}, but {} was searched with -k {}. Use no more, or search again.", *options.k,
                        result.path(), question.k));
    }
    if (options.weigh_by_distance && question.metric == Metric::inner_product) {
        throw InputError(
            fmt::format("--weights distance needs a distance, and {} was searched by inner-product. Use "
                        "--weights uniform.",
                        result.path()));
    }
}

int64_t classify(const ResultReader& result, const WatchedLabels& labels, const PredictOptions& options,
                 const Destination& destination) {
    check_prediction(result, options);
    destination.check();
    if (labels.source().kind() == ValueKind::text) {
        return classify_as<std::string>(ArrayType::text, result, labels, options, destination);
    }
    if (labels.source().kind() == ValueKind::unsigned_integer) {
        return classify_as<uint64_t>(ArrayType::uint64, result, labels, options, destination);
    }
    return classify_as<int64_t>(ArrayType::int64, result, labels, options, destination);
}

void regress(const ResultReader& result, const WatchedLabels& targets, const PredictOptions& options,
             const Destination& destination) {
    check_prediction(result, options);
    destination.check();
    const LabelSource& source = targets.source();
    if (source.kind() == ValueKind::text) {
        throw InputError(fmt::format("{} is text, which has no mean. To classify, give it as --labels.",
                                     source.locate(result.header().train_range().begin)));
    }
    const int64_t outputs = source.columns();
    const Predictor<double> predictor(result, targets, options, destination,
                                      [&](RowRange rows) { return read_targets(source, rows); });

    Hdf5Output file(destination,
                    8 * static_cast<double>(result.header().queries()) * static_cast<double>(outputs));
    predictor.describe(file, ArrayType::float64);
    const int64_t batch_queries = predictor.batch_queries(outputs);
    std::vector<double> means(batch_queries * outputs);
    predictor.run(
        batch_queries,
        [&](int64_t query, std::span<const double> weights, std::span<double> values) {
            average(weights, values, std::span(means).subspan(query * outputs, outputs));
        },
        [&](int64_t count) { file.append("predictions", std::span(means).first(count * outputs)); });
    file.commit();
}

}  // namespace knn
