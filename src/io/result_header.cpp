#include "io/result_header.hpp"

#include <fmt/format.h>

#include "io/file.hpp"
#include "io/listing.hpp"

namespace knn {

ShardTable shard_table(const Catalogue& catalogue) {
    ShardTable table;
    for (size_t i = 0; i < catalogue.shards().size(); ++i) {
        table.files.push_back(catalogue.shards()[i].name.text());
        table.first_row.push_back(catalogue.range_of(i).begin);
        table.rows.push_back(catalogue.range_of(i).size());
    }
    return table;
}

Catalogue reopen_catalogue(const ShardTable& table, const ReadOptions& options) {
    std::vector<Shard> shards;
    for (const ShardName& name : parse_stored_names(table.files)) {
        if (!is_file(name.path)) {
            throw InputError(
                fmt::format("The result's input {} is missing. If the inputs have moved, name them with "
                            "--train and --query.",
                            name.path));
        }
        const int64_t rows = table.rows.at(shards.size());
        shards.push_back(probe_shard(name, options));
        if (shards.back().rows != rows) {
            throw InputError(fmt::format(
                "{} has {} rows, but had {} when it was searched. Name the original with --train or --query.",
                name.text(), shards.back().rows, rows));
        }
    }
    return {std::move(shards), options};
}

}  // namespace knn
