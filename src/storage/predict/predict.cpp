#include "storage/predict/predict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/encoding.hpp"
#include "core/validate.hpp"
#include "storage/export/hdf5_output.hpp"
#include "storage/export/list_stream.hpp"
#include "storage/file/output_path.hpp"
#include "storage/predict/classes.hpp"
#include "storage/predict/predictor.hpp"
#include "storage/predict/vote.hpp"
#include "storage/shard/unicode.hpp"

namespace knn {
namespace {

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

/// A prediction may be text.
constexpr int64_t values_per_label = sizeof(std::string);

struct Votes {
    std::vector<Winner> winners;
    std::vector<double> probabilities;
};

/// A query has `shares` probabilities.
Votes vote_batch(const Predictor<uint32_t>& predictor, const ListBatch& batch,
                 const std::vector<uint32_t>& index_of_code, int64_t outputs, int64_t shares) {
    Votes votes{std::vector<Winner>(batch.queries.size() * outputs),
                std::vector<double>(batch.queries.size() * shares)};
    predictor.apply(batch, [&](int64_t query, std::span<const double> weights, std::span<uint32_t> codes) {
        for (uint32_t& code : codes) code = index_of_code[code];
        vote(weights, codes, std::span(votes.probabilities).subspan(query * shares, shares),
             std::span(votes.winners).subspan(query * outputs, outputs));
    });
    return votes;
}

std::vector<double> average_batch(const Predictor<double>& predictor, const ListBatch& batch,
                                  int64_t outputs) {
    std::vector<double> means(batch.queries.size() * outputs);
    predictor.apply(batch, [&](int64_t query, std::span<const double> weights, std::span<double> values) {
        average(weights, values, std::span(means).subspan(query * outputs, outputs));
    });
    return means;
}

template <typename Label>
void write_label_table(const Predictor<uint32_t>& predictor, const Classes<Label>& classes, int64_t outputs,
                       TableFormat format) {
    constexpr bool is_text = std::is_same_v<Label, std::string>;
    constexpr ValueKind kind = is_text                   ? ValueKind::text
                               : std::is_signed_v<Label> ? ValueKind::integer
                                                         : ValueKind::unsigned_integer;
    const TableLayout layout =
        predictor.table_layout(format, {{"prediction", kind}, {"confidence", ValueKind::real}});
    const Pieces pieces = predictor.pieces(outputs * values_per_label, [&](const ListBatch& batch) {
        const std::vector<Winner> winners =
            vote_batch(predictor, batch, classes.index_of_code, outputs, 0).winners;
        std::vector<Cells> lines = predictor.start_lines(batch.queries);
        lines.resize(1 + 2 * outputs);
        for (size_t i = 0; i < winners.size(); ++i) {
            const std::span own = std::span(lines).subspan(1 + 2 * (i % outputs), 2);
            const Label label = winners[i].index < 0 ? Label() : classes.labels[winners[i].index];
            if constexpr (is_text) {
                own[0].texts.push_back(label);
            } else {
                own[0].integers.push_back(static_cast<int64_t>(label));
            }
            own[1].reals.push_back(winners[i].share);
            for (Cells& cells : own) cells.is_absent.push_back(winners[i].index < 0 ? 1 : 0);
        }
        return layout.piece_of(lines);
    });
    predictor.write_table(layout, pieces);
}

template <typename Label>
void write_label_arrays(const Predictor<uint32_t>& predictor, const Classes<Label>& classes, int64_t outputs,
                        const ResultHeader& header, const Destination& destination) {
    constexpr ArrayType type = std::is_same_v<Label, std::string> ? ArrayType::text
                               : std::is_signed_v<Label>          ? ArrayType::int64
                                                                  : ArrayType::uint64;
    const int64_t queries = header.queries();
    const int64_t count = std::ssize(classes.labels);
    const std::vector<Label> none{no_label(classes.labels)};
    const Pieces pieces = predictor.pieces(outputs * (values_per_label + count), [&](const ListBatch& batch) {
        const Votes votes = vote_batch(predictor, batch, classes.index_of_code, outputs, outputs * count);
        std::vector<Label> predictions;
        for (const Winner& winner : votes.winners)
            predictions.push_back(winner.index < 0 ? none.front() : classes.labels[winner.index]);
        return encode(predictions, votes.probabilities);
    });
    if (!destination.writes()) return destination.help(pieces);

    const double bytes = 8 * static_cast<double>(queries) * static_cast<double>(outputs * (1 + count));
    try {
        check_free_space(destination.path, static_cast<int64_t>(std::min(bytes, 0x1p62)));
    } catch (const Error& refusal) {
        throw Error(
            fmt::format("{} The probabilities of {} classes for each query need that space. A table has only "
                        "the winner's, so name the output X.csv or X.parquet.",
                        refusal.what(), count));
    }
    Hdf5Output file(destination, bytes);
    predictor.describe(file, type);
    file.add_array("classes", type, {count});
    file.append("classes", classes.labels);
    if (header.may_be_short()) {
        file.add_array("no_prediction", type, {});
        file.append("no_prediction", none);
    }
    file.add_array("probabilities", ArrayType::float64,
                   outputs == 1 ? std::vector{queries, count} : std::vector{queries, outputs, count});
    predictor.write_arrays(file, pieces, [&](std::string_view piece) {
        Decoder decoder(piece);
        file.append("predictions", decoder.next<std::vector<Label>>());
        file.append("probabilities", decoder.next<std::vector<double>>());
    });
}

template <typename Label>
int64_t classify_as(const ResultReader& result, const WatchedLabels& labels, const PredictOptions& options,
                    const Destination& destination) {
    const int64_t outputs = labels.source().columns();
    ClassCoder<Label> coder;
    const Predictor<uint32_t> predictor(result, labels, options, destination, [&](RowRange rows) {
        std::vector<uint32_t> codes;
        for (const Label& label : read_labels<Label>(labels, rows)) {
            if constexpr (std::is_same_v<Label, std::string>) {
                if (options.table && !is_utf8(label))
                    throw not_utf8(labels.source().locate(rows.begin + std::ssize(codes) / outputs));
            }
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
    if (options.table) {
        write_label_table(predictor, classes, outputs, *options.table);
    } else {
        write_label_arrays(predictor, classes, outputs, result.header(), destination);
    }
    return coder.size();
}

void write_target_table(const Predictor<double>& predictor, int64_t outputs, TableFormat format) {
    const TableLayout layout = predictor.table_layout(format, {{"prediction", ValueKind::real}});
    const Pieces pieces = predictor.pieces(outputs * values_per_label, [&](const ListBatch& batch) {
        const std::vector<double> means = average_batch(predictor, batch, outputs);
        std::vector<Cells> lines = predictor.start_lines(batch.queries);
        lines.resize(1 + outputs);
        for (size_t i = 0; i < means.size(); ++i) {
            lines[1 + i % outputs].reals.push_back(means[i]);
            lines[1 + i % outputs].is_absent.push_back(std::isnan(means[i]) ? 1 : 0);
        }
        return layout.piece_of(lines);
    });
    predictor.write_table(layout, pieces);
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
        return classify_as<std::string>(result, labels, options, destination);
    }
    if (labels.source().kind() == ValueKind::unsigned_integer) {
        return classify_as<uint64_t>(result, labels, options, destination);
    }
    return classify_as<int64_t>(result, labels, options, destination);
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
    if (options.table) return write_target_table(predictor, outputs, *options.table);
    const Pieces pieces = predictor.pieces(
        outputs, [&](const ListBatch& batch) { return encode(average_batch(predictor, batch, outputs)); });
    if (!destination.writes()) return destination.help(pieces);

    Hdf5Output file(destination,
                    8 * static_cast<double>(result.header().queries()) * static_cast<double>(outputs));
    predictor.describe(file, ArrayType::float64);
    predictor.write_arrays(file, pieces, [&](std::string_view piece) {
        file.append("predictions", decode<std::vector<double>>(piece));
    });
}

}  // namespace knn
