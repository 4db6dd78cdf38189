// Searches an index, adds a row to it, and searches again.

#include <iostream>
#include <knn/index.hpp>
#include <vector>

namespace {

void print(const knn::Neighbors& found) {
    for (int64_t entry = 0; entry < found.queries * found.k; ++entry) {
        std::cout << "query " << entry / found.k << ": row " << found.neighbors[entry] << " at "
                  << found.distances[entry] << '\n';
    }
}

}  // namespace

int main() {
    const std::vector<float> corners{0, 0, 3, 0, 0, 4, 3, 4};
    const std::vector<float> query{3, 1};
    const std::vector<float> newcomer{3, 1.5};

    try {
        knn::Index index(knn::rows_of(corners.data(), 4, 2));
        print(index.search(knn::rows_of(query.data(), 1, 2), 2));

        index.add(knn::rows_of(newcomer.data(), 1, 2));
        print(index.search(knn::rows_of(query.data(), 1, 2), 2));
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
