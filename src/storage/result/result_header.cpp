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

std::vector<ResultArray> ResultHeader::arrays() const {
    if (goal.aim == Aim::counts) return {{"counts", {queries(), std::ssize(goal.radii)}}};
    if (goal.aim == Aim::components) return {{"component", {queries()}}};
    if (goal.aim == Aim::nearest)
        return {{"neighbors", {queries(), list_length()}}, {"distances", {queries(), list_length()}, true}};
    const ResultArray offsets{"offsets", {queries() + 1}};
    if (!entries) return {offsets};
    return {offsets, {"neighbors", {*entries}}, {"distances", {*entries}, true}};
}

}  // namespace knn
