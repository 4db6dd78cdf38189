#pragma once

// The text around each command's list of options in --help.

#include <string_view>

namespace knn::cli {

struct HelpText {
    std::string_view before;
    std::string_view after;
};

inline constexpr HelpText search_help{R"(Exact k-nearest-neighbour search, on one computer or a cluster.

Usage:
  knn_mpi --train SOURCE... [--query SOURCE...] -k K -o OUT.h5 [options]
  knn_mpi                       check this installation on generated data
  knn_mpi devices               show each rank's back end and device
  knn_mpi inspect SOURCE...     show shards, shapes and types
  knn_mpi generate ...          write synthetic shards
  knn_mpi verify RESULT         recompute some of a result's queries
  knn_mpi predict RESULT ...    classify or regress from a result's neighbours
  knn_mpi export RESULT ...     convert a result for another tool

Each command has its own --help, and runs under mpirun, under srun or alone.

A SOURCE is PATH[:DATASET], where PATH is a file, a folder, a quoted glob, or @LIST,
a text file of one source a line. Several are one table, with rows numbered from 0.
Files are HDF5 (netCDF-4, AnnData, MATLAB 7.3), .npy, .fvecs, .fbin, or text such as CSV.
)",
                                      R"(Examples:
  The 10 nearest training rows to each query:
    knn_mpi --train base.h5:x --query queries.h5:x -k 10 -o result.h5

  Each row's 30 nearest other rows by cosine, over many shards and four GPUs:
    mpirun -n 4 --bind-to none knn_mpi --train 'part.*.h5:embedding' -k 30 \
        --metric cosine -o graph.h5

  Each particle's 32 nearest others, in a periodic box of side 100:
    knn_mpi --train 'snap.*.hdf5:PartType1/Coordinates' -k 32 --box 100 -o near.h5

  How a search would use memory and disk, without running it:
    knn_mpi --train 'part.*.h5' -k 100 -o result.h5 --memory 8G --dry-run

Exit codes: 0 done, 2 bad usage or input, 75 stopped and resumable, 1 any other failure.
)"};

inline constexpr HelpText devices_help{
    R"(Shows each rank's host, back end and device, and why others are unusable.

Usage: knn_mpi devices [options]
)",
    R"(Example:
  mpirun -n 4 knn_mpi devices --backend cuda
)"};

inline constexpr HelpText inspect_help{
    R"(Shows the shards that sources name, with their row numbers, types and compression.

Usage: knn_mpi inspect SOURCE...
)",
    R"(Examples:
  knn_mpi inspect data.h5
  knn_mpi inspect 'part.*.h5:embedding'
)"};

inline constexpr HelpText generate_help{
    R"(Writes seeded synthetic shards: FOLDER/train.0.h5 and so on, and FOLDER/query.h5.
The rows are the same whatever the number of shards, ranks and threads.

Usage: knn_mpi generate --rows N --columns N -o FOLDER [options]
)",
    R"(Example:
  knn_mpi generate --rows 1000000 --columns 128 --queries 1000 --shards 8 -o trial
  knn_mpi --train 'trial/train.*.h5' --query trial/query.h5 -k 10 -o result.h5
)"};

inline constexpr HelpText verify_help{
    R"(Recomputes some of a result's queries with the plain float64 search, and compares
rows and distances bit for bit. Exits 1 if any differs.

Usage: knn_mpi verify RESULT [options]
)",
    R"(Examples:
  knn_mpi verify result.h5
  mpirun -n 8 knn_mpi verify result.h5 --sample 1000 --train 'moved/part.*.h5'
)"};

inline constexpr HelpText predict_help{
    R"(Predicts each query's label by a vote of its neighbours, or its targets by their mean.

Usage: knn_mpi predict RESULT (--labels SOURCE... | --targets SOURCE...) -o OUT.h5 [options]
)",
    R"(Examples:
  knn_mpi predict result.h5 --labels cells.h5ad:obs/cell_type -k 5 -o types.h5
  knn_mpi predict result.h5 --targets galaxies.csv:redshift --weights distance -o z.h5
)"};

inline constexpr HelpText export_help{
    R"(Writes a result in another tool's format, with that tool's convention for distances.

Usage: knn_mpi export RESULT --format NAME -o OUT [options]
)",
    R"(Examples:
  knn_mpi export result.h5 --format big-ann -o truth.bin
  knn_mpi export graph.h5 --format anndata -o graph.h5ad
)"};

}  // namespace knn::cli
