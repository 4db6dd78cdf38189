// knn_mpi with no inputs. Nodes need not share a temporary folder: every rank writes the same shards into
// one of its own, and reads its part from there.

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>

#include "cli/commands.hpp"
#include "cli/comparison.hpp"
#include "cli/inputs.hpp"
#include "cli/planned_job.hpp"
#include "cli/ranks.hpp"
#include "cli/synthetic.hpp"
#include "cli/values.hpp"
#include "cli/write_shard.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {
namespace {

constexpr int64_t filtered_columns = 40;
constexpr int64_t tree_columns = 3;
constexpr int64_t sky_columns = 2;
constexpr int64_t byte_columns = 24;
constexpr int64_t least_train_rows = 12'000;
constexpr int64_t least_rows_a_rank = 32;
constexpr int64_t train_shards = 3;
constexpr int64_t query_rows = 100;
constexpr int64_t k = 10;
/// Components are of only so many rows, since the reference compares every pair.
constexpr int64_t joined_rows = 1000;
/// Each gives a query some tens of neighbours, and joins some rows but not all.
constexpr double wide_radius = 0.69;
constexpr double narrow_radius = 0.06;

constexpr std::string_view next_steps = R"(
To search your own data (knn_mpi --help has more):
  knn_mpi inspect data.h5
  mpirun -n 4 --bind-to none knn_mpi --train 'part.*.h5:x' --query queries.h5:x -k 10 -o result.h5)";

class TemporaryFolder {
public:
    TemporaryFolder() {
        const char* const variable = std::getenv("TMPDIR");
        const std::string parent = variable != nullptr && *variable != '\0' ? variable : "/tmp";
        path_ = std::filesystem::absolute(parent) / "knn_mpi.XXXXXX";
        if (mkdtemp(path_.data()) == nullptr) {
            throw Error(
                fmt::format("the self-check cannot make a folder in {}: {}. Set TMPDIR to a writable one.",
                            parent, std::strerror(errno)));
        }
    }
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    [[nodiscard]] std::string file(std::string_view name) const {
        return fmt::format("{}/{}.h5", path_, name);
    }

private:
    std::string path_;
};

/// One side, both as it was made and as it is read back.
class Table {
public:
    Table(const TemporaryFolder& folder, Side side, int64_t rows, Recipe recipe, int64_t shards)
        : made_(recipe, side, rows), stored_(store(folder, side, shards)) {}

    [[nodiscard]] const ShardSource& stored() const { return stored_; }

    /// The rows without a trip through files, so that the reference shares no fault of the readers.
    [[nodiscard]] const RowSource& made() const { return made_; }

private:
    [[nodiscard]] Catalogue store(const TemporaryFolder& folder, Side side, int64_t shards) const {
        std::vector<ShardName> names;
        for (int64_t i = 0; i < shards; ++i) {
            const RowRange part = even_part({0, made_.rows()}, shards, i);
            const NewShard shard{
                .path = folder.file(
                    fmt::format("{}.{}.{}", side == Side::train ? "train" : "query", made_.columns(), i)),
                .dataset = "x",
                .rows = part.size(),
                .columns = made_.columns(),
                .type = made_.type(),
                .gzip_level = i == 1 ? 1 : 0};
            write_shard(shard, made_, part.begin, 1);
            names.push_back({shard.path, shard.dataset});
        }
        return open_catalogue(names, {});
    }

    SyntheticSource made_;
    ShardSource stored_;
};

Recipe clustered(int64_t columns, ElementType type = ElementType::float32) {
    return {.columns = columns, .type = type, .clusters = 12, .seed = 1};
}

struct Tables {
    Tables(const TemporaryFolder& folder, int64_t train_rows, Recipe recipe)
        : train(folder, Side::train, train_rows, recipe, train_shards),
          queries(folder, Side::query, query_rows, recipe, 1) {}

    Table train;
    Table queries;
};

struct Check {
    std::string name;
    const Tables& tables;
    Question question;
    Method method;
    Goal goal;
};

/// Three groups, whose rows take turns.
GroupCodes alternating_groups(int64_t rows) {
    GroupCodes groups{0, std::vector<int32_t>(rows)};
    for (int64_t row = 0; row < rows; ++row) groups.codes[row] = static_cast<int32_t>(row % 3);
    return groups;
}

ResultHeader header_of(const Check& check) {
    ResultHeader header{.question = check.question,
                        .knn_mpi_version = KNN_VERSION,
                        .train = shard_table(check.tables.train.stored().catalogue()),
                        .goal = check.goal};
    if (check.goal.aim == Aim::components) {
        header.train_rows = header.query_rows = RowRange{0, joined_rows};
    } else {
        header.query = shard_table(check.tables.queries.stored().catalogue());
    }
    return header;
}

void compare_with_reference(const std::string& path, const Check& check, const Groups& groups, Split split) {
    const ResultReader result(path);
    const ResultHeader header = header_of(check);
    const RowSource& train = check.tables.train.made();
    const Job job = job_of(header, train, header.query ? check.tables.queries.made() : train, groups);
    const Differences differences = compare_result(Group::solo(), result, job, header.queries(), 1);
    if (differences.count == 0) return;
    throw Error(
        fmt::format("the self-check failed: under {} with --split {}, {} of {} answers are wrong: {}. "
                    "Do not trust this build on these devices. Try another --backend, and report this "
                    "with the output of knn_mpi --version and knn_mpi devices.",
                    check.name, split_name(split), differences.count, header.queries(), differences.first));
}

/// Collective. Returns the name of the filter.
std::string run_check(const Group& world, const PlacedRank& rank, const std::string& path, const Check& check,
                      Split split) {
    const ResultHeader header = header_of(check);
    const ShardSource& train = check.tables.train.stored();
    const ShardSource& queries = header.query ? check.tables.queries.stored() : train;
    Groups groups;
    if (check.question.grouping != Grouping::any)
        groups = {alternating_groups(train.rows()), alternating_groups(queries.rows())};
    std::unique_ptr<SearchOutput> output;
    on_root(world, [&] {
        output = std::make_unique<SearchOutput>(path, header, OutputOptions{.overwrite = true},
                                                std::span<const std::string>());
        output->claim("");
        output->begin("");
    });
    std::optional<SharedOutput> shared(std::in_place, world, path, header, output.get());
    // Small enough that there are several chunks and batches.
    const PlanOverrides overrides{.chunk_rows = 1000,
                                  .batch_rows = header.queries() * 2 / 3,
                                  .split = split,
                                  .method = check.method,
                                  .owners_write = shared->owners_write()};
    const SearchReport report = PlannedJob(world, rank, job_of(header, train, queries, groups), overrides)
                                    .run(train, queries, *shared);
    shared->commit({}, 1, report.skipped);
    shared.reset();
    on_root(world, [&] {
        output.reset();
        compare_with_reference(path, check, groups, split);
    });
    return report.filter_name;
}

/// The questions besides the k nearest.
void add_questions(std::vector<Check>& checks, const Tables& tables, double radius, Method method) {
    const std::string where = method == Method::tree ? " 3-D" : "";
    const auto add = [&](const std::string& name, const Question& question, const Goal& goal) {
        checks.push_back({name + where, tables, question, method, goal});
    };
    add("radius", {.radius = radius}, {.aim = Aim::pairs});
    add("counts", {.radius = radius}, {.aim = Aim::counts, .radii = {0.9 * radius, radius}});
    add("components", {.radius = radius}, {.aim = Aim::components, .min_size = 2});
    add("same group", {.k = k, .radius = radius, .grouping = Grouping::same}, {});
    add("other groups", {.k = k, .grouping = Grouping::other}, {.skip_invalid = true});
}

/// Collective. KNN_PRUNING may have turned them off.
bool all_offer_trees(const Group& world, const Backend& backend) {
    const RowsView no_rows{.columns = tree_columns};
    const bool offers = backend.forecast({{.k = k}, tree_columns}, no_rows, no_rows).tree.has_value();
    return world.reduce(Reduction::min, int64_t{offers ? 1 : 0}) == 1;
}

}  // namespace

void run_self_check(const Context& context, const SiteOptions& placement) {
    const Group& world = context.world;
    const int64_t train_rows = std::max(least_train_rows, least_rows_a_rank * world.size());
    context.console.say(fmt::format("Self-check: {} generated rows, {} queries, k = {}, on {}",
                                    format_count(train_rows), query_rows, k, count_of(world.size(), "rank")));
    const PlacedRank rank = place_rank(world, placement);
    announce_ranks(context, rank.placement);

    std::optional<TemporaryFolder> folder;
    std::optional<Tables> wide;
    std::optional<Tables> narrow;
    std::optional<Tables> bytes;
    std::optional<Tables> sky;
    world.agree([&] {
        folder.emplace();
        wide.emplace(*folder, train_rows, clustered(filtered_columns));
        narrow.emplace(*folder, train_rows, clustered(tree_columns));
        bytes.emplace(*folder, train_rows, clustered(byte_columns, ElementType::uint8));
        sky.emplace(*folder, train_rows, clustered(sky_columns));
    });

    std::vector<Check> checks;
    for (const Metric metric : numeric_metrics)
        checks.push_back({std::string(metric_name(metric)), *wide, {metric, k}, Method::filter});
    checks.push_back({"correlation", *wide, {Metric::correlation, k}, Method::filter});
    checks.push_back({"hamming", *bytes, {Metric::hamming, k}, Method::filter});
    // Tensor cores search bytes with other instructions.
    checks.push_back({"bytes", *bytes, {.k = k}, Method::filter});
    if (all_offer_trees(world, *rank.backend))
        checks.push_back({"few columns", *narrow, {.k = k}, Method::tree});
    checks.push_back({"periodic box", *narrow, {.k = k, .box = {0.75, 0, 1.25}}, Method::tree});
    checks.push_back({"great-circle", *sky, {Metric::great_circle, k}, Method::tree});
    add_questions(checks, *wide, wide_radius, Method::filter);
    add_questions(checks, *narrow, narrow_radius, Method::tree);

    // The training split comes first, since it alone uses the all-to-all.
    const std::string path = folder->file("result");
    for (const Check& check : checks) {
        const std::string filter = run_check(world, rank, path, check, Split::train);
        if (world.size() > 1) run_check(world, rank, path, check, Split::queries);
        context.console.say(fmt::format("  {:<16} same bits as the reference{} (filter: {})", check.name,
                                        world.size() > 1 ? ", with each split" : "", filter));
    }
    context.console.say(fmt::format("Self-check passed.\n{}", next_steps));
}

}  // namespace knn::cli
