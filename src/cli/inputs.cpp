#include "cli/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <optional>

#include "cli/values.hpp"
#include "core/encoding.hpp"
#include "storage/input/listing.hpp"

namespace knn::cli {
namespace {

/// Shards that have moved keep their dataset, unless the arguments name another.
std::vector<ShardName> moved_names(const std::vector<std::string>& sources, const ShardTable& stored,
                                   Side side, const ColumnChoice& columns) {
    const std::string dataset = parse_stored_names(stored.files).at(0).dataset;
    std::vector<ShardName> names = expand_sources(sources);
    fill_datasets(names, [&](const std::string& path) {
        return dataset.empty() ? default_dataset(path, side, columns) : dataset;
    });
    return names;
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

Catalogue reopen_side(const Context& context, const ShardTable& stored, const ReadOptions& options,
                      const std::vector<std::string>& moved, Side side) {
    const std::string_view option = side == Side::train ? "--train" : "--query";
    if (!moved.empty()) {
        Catalogue catalogue = open_together(
            context, [&] { return moved_names(moved, stored, side, options.columns); }, options);
        on_root(context.world, [&] { check_same_size(catalogue, stored, option); });
        return catalogue;
    }
    std::optional<Catalogue> catalogue;
    try {
        catalogue = open_together(
            context, [&] { return parse_stored_names(stored.files); }, options);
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
    const ReadOptions& options = command.read_options;
    Catalogue catalogue = open_together(
        context, [&] { return list_shards(sources, side, options.columns); }, options);
    on_root(context.world, [&] { context.console.warn(check_complete(catalogue, sources)); });
    if (command.question.metric == Metric::hamming) catalogue.take_as_bits();
    return catalogue;
}

ResultInputs reopen_inputs(const Context& context, const std::string& result, const ResultHeader& header,
                           const std::vector<std::string>& moved_train,
                           const std::vector<std::string>& moved_query) {
    on_root(context.world, [&] {
        if (header.query || moved_query.empty()) return;
        throw InputError(fmt::format("the queries of {} were its training rows. Leave out --query.", result));
    });
    const auto reopen = [&](const ShardTable& stored, const std::vector<std::string>& moved, Side side) {
        Catalogue catalogue = reopen_side(context, stored, header.read_options, moved, side);
        if (header.question.metric == Metric::hamming) catalogue.take_as_bits();
        return std::make_unique<ShardSource>(std::move(catalogue));
    };
    ResultInputs inputs{reopen(header.train, moved_train, Side::train)};
    if (header.query) inputs.query = reopen(*header.query, moved_query, Side::query);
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
