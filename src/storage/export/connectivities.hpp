#pragma once

// UMAP's fuzzy graph, which scanpy calls connectivities, from each row's distances to its neighbours.

#include <functional>
#include <span>
#include <vector>

#include "storage/export/byte_store.hpp"

namespace knn {

/// How strongly a row holds each of its neighbours, from their distances, which ascend.
std::vector<float> memberships(std::span<const double> distances);

/// It need not fit in memory.
class Connectivities {
public:
    struct Link {
        int64_t row = 0;
        int64_t column = 0;
        float weight = 0;
    };
    /// Receives all the links of some rows, ordered by row and column.
    using Visitor = std::function<void(RowRange rows, std::span<const Link> links)>;

    /// Temporary files go to `folder`.
    Connectivities(int64_t rows, int64_t edges, const std::string& folder);

    /// Its neighbours come in order of distance, and do not include the row.
    void add(int64_t row, std::span<const int64_t> neighbors, std::span<const float> weights);
    /// After the last add(): visits all rows in order.
    void for_each_band(const Visitor& visit);

private:
    void store_pending();

    int64_t rows_;
    /// Rows are handled in *bands* of this many.
    int64_t band_rows_;
    /// Each edge, in both directions.
    std::vector<Link> pending_;
    ByteStore store_;
    /// Where in the store each band's links lie.
    std::vector<std::vector<RowRange>> bands_;
};

}  // namespace knn
