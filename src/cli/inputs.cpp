#include "cli/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <optional>

#include "cli/values.hpp"
#include "core/encoding.hpp"
#include "storage/input/formats.hpp"
#include "storage/input/listing.hpp"

namespace knn::cli {
namespace {

const ShardTable& table_of(const ResultHeader& header, Side side) {
    return side != Side::train && header.query ? *header.query : header.train;
}

void check_unchanged(const Catalogue& catalogue, const ShardTable& stored, std::string_view option) {
    for (size_t i = 0; i < stored.rows.size(); ++i) {
        const Shard& shard = catalogue.shards()[i];
        if (shard.rows == stored.rows[i]) continue;
        throw InputError(fmt::format(
            "{} has changed: it has {}, and had {} in the search. Give the original rows with {}.",
            shard.name.text(), count_of(shard.rows, "row"), format_count(stored.rows[i]), option));
    }
}

/// Inputs that have moved may be cut into other shards, since only their row numbers matter.
void check_same_size(const Catalogue& catalogue, const ShardTable& stored, std::string_view option) {
    if (catalogue.rows() == stored.total_rows()) return;
    throw InputError(fmt::format("{} gives {}, and the search had {}. Give all of its shards, and no others.",
                                 option, count_of(catalogue.rows(), "row"),
                                 format_count(stored.total_rows())));
}

Catalogue reopen_side(const Context& context, const ResultHeader& header,
                      const std::vector<std::string>& moved, Side side) {
    const ShardTable& stored = table_of(header, side);
    const auto open = [&] {
        return open_together(
            context, [&] { return locate_shards(header, moved, side); }, header.options_of(side));
    };
    const std::string_view option = side == Side::train ? "--train" : "--query";
    if (!moved.empty()) {
        Catalogue catalogue = open();
        on_root(context.world, [&] { check_same_size(catalogue, stored, option); });
        return catalogue;
    }
    std::optional<Catalogue> catalogue;
    try {
        catalogue = open();
    } catch (const AgreedError& error) {
        throw AgreedError(
            fmt::format("{} If the search's inputs have moved, give them with {}.", error.what(), option),
            error.code());
    }
    on_root(context.world, [&] { check_unchanged(*catalogue, stored, option); });
    return std::move(*catalogue);
}

}  // namespace

std::vector<Shard> probe_together(const Group& group, const ShardLister& list, const ReadOptions& options) {
    std::string listing;
    on_root(group, [&] { listing = encode(list()); });
    const auto names = decode<std::vector<ShardName>>(group.broadcast(listing));

    // The parts are contiguous, so the error that is shown is the first bad shard's on any number of ranks.
    const RowRange part = even_part({0, std::ssize(names)}, group.size(), group.rank());
    std::vector<Shard> own;
    group.agree([&] {
        for (int64_t i = part.begin; i < part.end; ++i) own.push_back(probe_shard(names[i], options));
    });
    std::vector<Shard> all;
    all.reserve(names.size());
    for (const std::string& piece : group.all_gather(encode(own))) {
        std::ranges::move(decode<std::vector<Shard>>(piece), std::back_inserter(all));
    }
    return all;
}

Catalogue open_together(const Context& context, const ShardLister& list, const ReadOptions& options) {
    std::vector<Shard> shards = probe_together(context.world, list, options);
    std::optional<Catalogue> catalogue;
    context.world.agree([&] { catalogue.emplace(std::move(shards), options); });
    on_root(context.world, [&] { check_distinct(*catalogue); });
    context.console.warn(catalogue->warnings());
    return std::move(*catalogue);
}

Catalogue open_side(const Context& context, const JobOptions& command, Side side) {
    const std::vector<std::string>& sources = side == Side::train ? command.train : command.query;
    ReadOptions options = command.read_options;
    options.columns =
        (side == Side::train ? command.train_columns : command.query_columns).value_or(options.columns);
    Catalogue catalogue = open_together(
        context, [&] { return list_shards(sources, side, options.columns); }, options);
    on_root(context.world, [&] { context.console.warn(check_complete(catalogue, sources)); });
    if (command.question.metric == Metric::hamming) catalogue.take_as_bits();
    return catalogue;
}

std::vector<ShardName> locate_shards(const ResultHeader& header, const std::vector<std::string>& moved,
                                     Side side) {
    std::vector<ShardName> stored = parse_stored_names(table_of(header, side).files);
    if (moved.empty()) return stored;
    // Shards that have moved keep their dataset, unless the arguments name another.
    const std::string& dataset = stored.at(0).dataset;
    std::vector<ShardName> names = expand_sources(moved);
    fill_datasets(names, [&](const std::string& path) {
        return dataset.empty() ? default_dataset(path, side, header.options_of(side).columns) : dataset;
    });
    // A dataset that names columns serves in a file of the same kind, if that has named ones.
    const ShardName& first = names.front();
    const auto list_columns = format_of(first.path).columns;
    if (dataset.empty() || extension_of(first.path) != extension_of(stored.front().path) || !list_columns ||
        list_columns(first, header.options_of(side)).empty())
        return names;
    for (ShardName& name : names) {
        if (name.dataset.empty()) name.dataset = dataset;
    }
    return names;
}

ResultInputs reopen_inputs(const Context& context, const std::string& result, const ResultHeader& header,
                           const std::vector<std::string>& moved_train,
                           const std::vector<std::string>& moved_query) {
    on_root(context.world, [&] {
        if (header.query || moved_query.empty()) return;
        throw InputError(fmt::format("the queries of {} were its training rows. Leave out --query.", result));
    });
    const auto reopen = [&](const std::vector<std::string>& moved, Side side) {
        Catalogue catalogue = reopen_side(context, header, moved, side);
        if (header.question.metric == Metric::hamming) catalogue.take_as_bits();
        return std::make_unique<ShardSource>(std::move(catalogue));
    };
    ResultInputs inputs{reopen(moved_train, Side::train)};
    if (header.query) inputs.query = reopen(moved_query, Side::query);
    return inputs;
}

Job job_of(const ResultHeader& header, const RowSource& train, const RowSource& queries,
           const Groups& groups) {
    return {train,           queries,     {header.train_rows, header.query_rows},
            header.question, header.goal, groups.train,
            groups.queries()};
}

std::string describe_table(const Catalogue& catalogue) {
    const std::vector<Shard>& shards = catalogue.shards();
    const std::string many =
        shards.size() > 1 ? count_of(std::ssize(shards), "shard") + ", starting with " : "";
    std::vector<std::string_view> types;
    for (const Shard& shard : shards) {
        if (shard.rows > 0 && std::ranges::count(types, shard.stored_type) == 0)
            types.emplace_back(shard.stored_type);
    }
    const std::string type = types.empty() ? "" : fmt::format(" ({})", fmt::join(types, " & "));
    return fmt::format("{} x {}{} in {}{}", count_of(catalogue.rows(), "row"),
                       count_of(catalogue.columns(), "column"), type, many, shards.front().name.text());
}

}  // namespace knn::cli
