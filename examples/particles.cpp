// Finds each particle's neighbours in a periodic box, where a simulation holds them: in an array of
// structures, with a slab of the box on each rank.

#include <array>
#include <iostream>
#include <knn/distributed.hpp>
#include <vector>

namespace {

struct Particle {
    std::array<double, 3> position;
    std::array<double, 3> velocity;
};

constexpr int side = 12;

/// The planes of a cubic lattice that belong to a rank.
std::vector<Particle> slab_of(int rank, int ranks) {
    std::vector<Particle> particles;
    for (int x = side * rank / ranks; x < side * (rank + 1) / ranks; ++x) {
        for (int y = 0; y < side; ++y) {
            for (int z = 0; z < side; ++z) particles.push_back({{x + 0.5, y + 0.5, z + 0.5}, {}});
        }
    }
    return particles;
}

void run() {
    int rank = 0;
    int ranks = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const std::vector<Particle> particles = slab_of(rank, ranks);

    knn::Rows positions;
    positions.data = particles.data();
    positions.rows = static_cast<int64_t>(particles.size());
    positions.columns = 3;
    positions.type = knn::Type::float64;
    positions.row_stride = sizeof(Particle);

    knn::IndexOptions options;
    options.box = {side};
    const knn::DistributedIndex index(MPI_COMM_WORLD, positions, options);
    const knn::Neighbors found = index.search(knn::self_join, 6);

    if (rank > 0 || found.queries == 0) return;
    std::cout << "Of " << index.size() << " particles, the nearest to particle 0 are";
    for (int64_t place = 0; place < found.k; ++place) std::cout << ' ' << found.neighbors[place];
    std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    // The index has threads of its own, but only the calling one uses MPI.
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    int status = 0;
    try {
        run();
    } catch (const std::exception& error) {
        // Every rank gets the error, so none is left waiting.
        std::cerr << error.what() << '\n';
        status = 1;
    }
    MPI_Finalize();
    return status;
}
