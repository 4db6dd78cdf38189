#include "storage/predict/group_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "storage/checkpoint/digest_bytes.hpp"
#include "storage/input/listing.hpp"
#include "storage/predict/classes.hpp"

namespace knn {
namespace {

constexpr int64_t group_piece_rows = int64_t{1} << 18;
/// Of every label that no training row has.
constexpr int32_t absent_group = INT32_MAX;

bool holds_text(const WatchedLabels& labels) {
    return labels.source().kind() == ValueKind::text;
}

/// `code_of` takes a label.
template <typename Label, typename CodeOf>
GroupCodes code_rows(const WatchedLabels& labels, RowRange rows, const std::function<void()>& poll,
                     const CodeOf& code_of) {
    GroupCodes coded{rows.begin};
    coded.codes.reserve(rows.size());
    for (int64_t begin = rows.begin; begin < rows.end; begin += group_piece_rows) {
        if (poll) poll();
        const RowRange piece{begin, std::min(begin + group_piece_rows, rows.end)};
        std::vector<Label> values;
        if constexpr (std::is_same_v<Label, std::string>) {
            values = labels.source().read_texts(piece);
        } else {
            values = labels.read_whole_numbers(piece, "Save the groups as such.");
        }
        try {
            for (const Label& label : values) coded.codes.push_back(code_of(label));
        } catch (const AmbiguousLabel& error) {
            throw error.at(labels.source().locate(rows.begin + std::ssize(coded.codes)));
        }
    }
    return coded;
}

}  // namespace

std::string Groups::digest() const {
    const auto digest_of = [](const GroupCodes& side) {
        return digest_bytes(std::as_bytes(std::span(side.codes)), 0);
    };
    return fmt::format("{:016x}", digest_of(train)) +
           (query ? fmt::format(":{:016x}", digest_of(*query)) : "");
}

GroupLabels::GroupLabels(ResultHeader header) : header_(std::move(header)) {
    open(LabelUse::classes);
    // Where one side has the label X, the 12 in the other's text table is text too.
    if (holds_text(*train_) != holds_text(of_queries())) open(LabelUse::text);
    if (holds_text(*train_) != holds_text(of_queries()) && header_.queries() > 0) {
        throw InputError(
            fmt::format("One of {} and {} holds text, and the other numbers, so no label would match. Give "
                        "groups of one kind.",
                        header_.groups.train.front(), header_.groups.query.front()));
    }
}

void GroupLabels::open(LabelUse use) {
    const auto open_side = [&](std::optional<WatchedLabels>& side, const std::vector<std::string>& sources,
                               const ShardTable& table, std::string_view table_name) {
        side.emplace(sources, table.total_rows(), LabelOptions{use, header_.read_options.header, table_name});
        if (side->source().columns() == 1) return;
        throw InputError(fmt::format("{} has {} columns, and a row has one group. Name one column.",
                                     sources.front(), side->source().columns()));
    };
    open_side(train_, header_.groups.train, header_.train, "training table");
    if (header_.query) open_side(query_, header_.groups.query, *header_.query, "table of queries");
}

template <typename Label>
Groups GroupLabels::read_as(const std::function<void()>& poll) const {
    ClassCoder<Label> coder;
    Groups groups{code_rows<Label>(*train_, header_.train_range(), poll, [&](const Label& label) {
        const uint32_t code = coder.code_of(label);
        if (code < absent_group) return static_cast<int32_t>(code);
        throw InputError(fmt::format(
            "--train-groups has more than {} labels. Search fewer rows at a time with --train-rows.",
            absent_group));
    })};
    if (!header_.has_own_queries()) return groups;

    // A negative number has the bits of a large unsigned one.
    const bool signs_differ = (train_->source().kind() == ValueKind::unsigned_integer) !=
                              (of_queries().source().kind() == ValueKind::unsigned_integer);
    groups.query = code_rows<Label>(of_queries(), header_.query_range(), poll, [&](const Label& label) {
        if constexpr (std::is_integral_v<Label>) {
            if (signs_differ && label < 0) return absent_group;
        }
        return static_cast<int32_t>(coder.find(label).value_or(absent_group));
    });
    return groups;
}

Groups GroupLabels::read(const std::function<void()>& poll) const {
    return holds_text(*train_) ? read_as<std::string>(poll) : read_as<int64_t>(poll);
}

void GroupLabels::check_files(const Groups& groups) const {
    std::vector<std::string> doubtful = train_->check_files();
    if (query_) std::ranges::copy(query_->check_files(), std::back_inserter(doubtful));
    if (doubtful.empty() || GroupLabels(header_).read().digest() == groups.digest()) return;
    throw InputError(fmt::format("{} was modified while it was in use. Run again once nothing writes to it.",
                                 doubtful.front()));
}

std::vector<std::string> GroupLabels::files() const {
    std::vector<std::string> paths = train_->source().files();
    if (query_) std::ranges::copy(query_->source().files(), std::back_inserter(paths));
    return paths;
}

std::vector<std::string> absolute_sources(std::span<const std::string> sources) {
    std::vector<std::string> absolute;
    for (const std::string& source : sources) {
        const size_t mark = list_files({&source, 1}).size();
        absolute.push_back(source.substr(0, mark) + std::filesystem::absolute(source.substr(mark)).string());
    }
    return absolute;
}

}  // namespace knn
