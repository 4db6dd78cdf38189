#include "cli/inputs.hpp"

#include <fmt/format.h>

#include <optional>

#include "cli/values.hpp"

namespace knn::cli {

std::vector<Shard> probe_together(const Group& group, const ShardLister& list, ReadOptions options) {
    std::string listing;
    on_root(group, [&] { listing = encode(list()); });
    const std::vector<ShardName> names = decode_names(group.broadcast(listing));

    // The parts are contiguous, so the error that is shown is the first bad shard's on any number of ranks.
    const RowRange part = even_part({0, std::ssize(names)}, group.size(), group.rank());
    std::vector<Shard> own;
    group.agree([&] {
        for (int64_t i = part.begin; i < part.end; ++i) own.push_back(probe_shard(names[i], options));
    });
    std::string all;
    for (const std::string& piece : group.all_gather(encode(own))) all += piece;
    return decode_shards(all);
}

Catalogue open_together(const Context& context, const ShardLister& list, ReadOptions options) {
    std::vector<Shard> shards = probe_together(context.world, list, options);
    std::optional<Catalogue> catalogue;
    context.world.agree([&] { catalogue.emplace(std::move(shards), options); });
    context.console.warn(catalogue->warnings());
    return std::move(*catalogue);
}

std::string describe_table(const Catalogue& catalogue) {
    const std::vector<Shard>& shards = catalogue.shards();
    const std::string many =
        shards.size() > 1 ? count_of(std::ssize(shards), "shard") + ", starting with " : "";
    return fmt::format("{} x {} in {}{}", count_of(catalogue.rows(), "row"),
                       count_of(catalogue.columns(), "column"), many, shards.front().name.text());
}

}  // namespace knn::cli
