// The two commands that run a search, as a user gives them. search.cpp has their work.

#include <fmt/format.h>

#include "cli/commands.hpp"

namespace knn::cli {
namespace {

/// The other commands go between the braces.
constexpr std::string_view search_usage =
    R"(Exact k-nearest-neighbour search, on one computer or a cluster.

Usage:
  knn_mpi --train SOURCE... [--query SOURCE...] -k K -o OUT.h5 [options]
  knn_mpi --train SOURCE... [--query SOURCE...] --radius R -o OUT.h5 [options]
  knn_mpi                       check this installation on generated data
{}
Each command has its own --help, and runs under mpirun, under srun or alone.

A SOURCE is PATH[:DATASET], where PATH is a file, a folder, a quoted glob, or @LIST,
a text file of one source a line. Several are one table, with rows numbered from 0.
Files are HDF5 (netCDF-4, AnnData, MATLAB 7.3), Parquet, Arrow, FITS, .npy, .npz,
.safetensors, .fvecs, .fbin, or text such as CSV.
)";

constexpr std::string_view search_examples = R"(Examples:
  The 10 nearest training rows to each query:
    knn_mpi --train base.h5:x --query queries.h5:x -k 10 -o result.h5

  Each row's 30 nearest other rows by cosine, over many shards and four GPUs:
    mpirun -n 4 --bind-to none knn_mpi --train 'part.*.h5:embedding' -k 30 \
        --metric cosine -o graph.h5

  Each particle's 32 nearest others, in a periodic box of side 100:
    knn_mpi --train 'snap.*.hdf5:PartType1/Coordinates' -k 32 --box 100 -o near.h5

  Every source within 2 arcseconds of each target on the sky:
    knn_mpi --train sources.fits:ra,dec --train-ids sources.fits:id \
        --query targets.csv:ra,dec --query-ids targets.csv:name \
        --metric great-circle --radius 2arcsec -o matches.csv

  How a search would use memory and disk, without running it:
    knn_mpi --train 'part.*.h5' -k 100 -o result.h5 --memory 8G --dry-run

Exit codes: 0 done, 2 bad usage or input, 75 stopped and resumable, 1 any other failure.
)";

constexpr std::string_view components_usage =
    R"(Joins rows that lie within a radius of each other, and labels each row with the lowest
row number that it reaches by such steps: friends-of-friends, or sets of near-duplicates.

Usage: knn_mpi components --train SOURCE... --radius R -o OUT.h5 [options]
)";

constexpr std::string_view components_examples = R"(Examples:
  knn_mpi components --train texts.npy --metric cosine --radius 0.05 -o sets.h5
  mpirun -n 4 knn_mpi components --train 'snap.*.hdf5:PartType1/Coordinates' --box auto \
      --radius 0.2 --min-size 20 -o halos.h5
)";

Aim choose_aim(const Parser& parser, const JobOptions& job, bool has_k, bool counts) {
    if (counts && has_k) parser.refuse("--count counts every row within the radius. Leave out -k");
    if (counts) parser.require("--radius", "the distance within which --count counts rows");
    if (job.goal.kth_only) parser.require("-k", "the place of the one neighbour that --kth-only stores");
    if (!job.radius_text) parser.require("-k", "the number of neighbours for each query, or a --radius");
    return has_k ? Aim::nearest : counts ? Aim::counts : Aim::pairs;
}

Invocation invoke_job(const Parser& parser, JobOptions job) {
    parser.require("-o", "the file for the result");
    finish_question(parser, job);
    return {[job](const Context& context) { run_job(context, job); }, job.result_path()};
}

}  // namespace

Invocation parse_search(Parser& parser) {
    JobOptions job;
    std::optional<int64_t> k;
    bool counts = false;
    bool include_self = false;
    bool version = false;
    parser.flag("--version", version, "show the version, back ends and libraries");
    parser.config(job.config);
    add_train(parser, job);
    parser.sources("--query", job.query, "the queries (default: the training rows)");
    parser.integer("-k", k, {}, "neighbours for each query");
    add_radius(parser, job, "R[,R...]", "only rows at most this far away; without -k, all of them");
    parser.flag("--count", counts, "store only how many rows lie within each radius");
    parser.flag("--kth-only", job.goal.kth_only, "store only the last of each query's k neighbours");
    add_metric_and_box(parser, job);
    parser.flag("--include-self", include_self, "without --query, let a row be its own neighbour");
    add_eligibility(parser, job);
    parser.sources("--query-groups", job.query_groups, "each query's label, for --group with --query");
    parser.value("--query-rows", "A:B", "answer only queries A to B-1",
                 [&](const std::string& text) { job.query_rows = parse_range("--query-rows", text); });
    add_reading(parser, job, true);
    add_output_and_stopping(
        parser, job, true,
        "X.h5, with /neighbors and /distances, or /counts;\nor a table: X.csv or X.parquet");
    add_resources(parser, job);
    if (!parser.parse())
        return answer(parser.help(fmt::format(search_usage, list_commands()), search_examples));
    if (version) return answer(version_text());

    // A job that lost its --train must fail, and not pass as a self-check. The options about checkpoints do
    // not count, because a batch script may add them to whatever it is given.
    if (!parser.has_other_than({"--backend", "--device", "--threads", "--memory", "--device-memory",
                                "--quiet", "--config", "--version", "--resume", "--checkpoint-seconds"})) {
        return {[job](const Context& context) { run_self_check(context, job.placement); }};
    }
    parser.require("--train", "the rows to search");
    job.goal.aim = choose_aim(parser, job, k.has_value(), counts);
    job.question.k = k.value_or(1);
    job.question.exclude_self = job.query.empty() && !include_self;
    return invoke_job(parser, std::move(job));
}

Invocation parse_components(Parser& parser) {
    JobOptions job;
    parser.config(job.config);
    add_train(parser, job);
    add_radius(parser, job, "R", "the longest step from one row to the next");
    parser.integer("--min-size", job.goal.min_size, {}, "rows of smaller components get -1 (default: 1)");
    add_metric_and_box(parser, job);
    add_eligibility(parser, job);
    add_reading(parser, job, false);
    add_output_and_stopping(parser, job, false, "X.h5, with /component; or a table: X.csv or X.parquet");
    add_resources(parser, job);
    if (!parser.parse()) return answer(parser.help(components_usage, components_examples));

    parser.require("--train", "the rows to join");
    parser.require("--radius", "the longest step from one row to the next");
    job.goal.aim = Aim::components;
    job.question.exclude_self = true;
    job.query_rows = job.train_rows;
    return invoke_job(parser, std::move(job));
}

}  // namespace knn::cli
