#include "storage/result/result_header.hpp"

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

}  // namespace knn
