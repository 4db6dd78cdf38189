// knn_mpi with no inputs. Nodes need not share a temporary folder: every rank writes the same shards into
// one of its own, and reads its part from there.

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <optional>

#include "cli/commands.hpp"
#include "cli/comparison.hpp"
#include "cli/ranks.hpp"
#include "cli/synthetic.hpp"
#include "cli/values.hpp"
#include "cli/write_shard.hpp"
#include "cluster/search.hpp"
#include "core/reference.hpp"
#include "storage/input/shard_source.hpp"
#include "storage/result/result_writer.hpp"

namespace knn::cli {
namespace {

constexpr int64_t filtered_columns = 40;
constexpr int64_t tree_columns = 3;
constexpr int64_t byte_columns = 24;
constexpr int64_t least_train_rows = 12'000;
constexpr int64_t least_rows_a_rank = 32;
constexpr int64_t train_shards = 3;
constexpr int64_t query_rows = 100;
constexpr int64_t k = 10;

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
    [[nodiscard]] RowsView make_rows(std::vector<std::byte>& buffer) const {
        buffer.resize(made_.rows() * made_.row_bytes());
        made_.read({0, made_.rows()}, buffer.data(), 1);
        return {buffer.data(), made_.rows(), made_.columns(), made_.type()};
    }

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
};

std::vector<Neighbor> reference_lists(const Check& check) {
    std::vector<std::byte> train_buffer;
    std::vector<std::byte> query_buffer;
    return reference_search(check.question, check.tables.train.make_rows(train_buffer),
                            check.tables.queries.make_rows(query_buffer));
}

void compare_with_reference(const std::string& path, const Check& check, Split split,
                            std::span<const Neighbor> expected) {
    const ResultReader result(path);
    std::vector<int64_t> numbers(query_rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Differences differences = compare_lists(result, numbers, expected);
    if (differences.count == 0) return;
    throw Error(
        fmt::format("the self-check failed: under {} with --split {}, {} of {} lists are wrong: {}. "
                    "Do not trust this build on these devices. Try another --backend, and report this "
                    "with the output of knn_mpi --version and knn_mpi devices.",
                    check.name, split_name(split), differences.count, query_rows, differences.first));
}

/// Collective. Only the root needs `expected`. Returns the name of the filter.
std::string run_check(const Group& world, const PlacedRank& rank, const std::string& path, const Check& check,
                      Split split, std::span<const Neighbor> expected) {
    const ShardSource& train = check.tables.train.stored();
    const ShardSource& queries = check.tables.queries.stored();
    const ResultHeader header{
        check.question, {}, KNN_VERSION, shard_table(train.catalogue()), shard_table(queries.catalogue())};
    std::optional<ResultWriter> writer;
    on_root(world, [&] { writer.emplace(path, header, true, std::span<const std::string>()); });
    // Small enough that there are several chunks and batches.
    const PlanOverrides overrides{
        .chunk_rows = 1000, .batch_rows = 64, .split = split, .method = check.method};
    const SearchReport report = search(world, *rank.backend, train, queries, writer ? &*writer : nullptr,
                                       check.question, {rank.placement.budget, overrides});
    on_root(world, [&] {
        writer->commit();
        writer.reset();
        compare_with_reference(path, check, split, expected);
    });
    return report.filter_name;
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
    world.agree([&] {
        folder.emplace();
        wide.emplace(*folder, train_rows, clustered(filtered_columns));
        narrow.emplace(*folder, train_rows, clustered(tree_columns));
        bytes.emplace(*folder, train_rows, clustered(byte_columns, ElementType::uint8));
    });

    std::vector<Check> checks;
    for (const Metric metric : numeric_metrics)
        checks.push_back({std::string(metric_name(metric)), *wide, {metric, k}, Method::filter});
    checks.push_back({"hamming", *bytes, {Metric::hamming, k}, Method::filter});
    // Tensor cores search bytes with other instructions.
    checks.push_back({"bytes", *bytes, {.k = k}, Method::filter});
    if (all_offer_trees(world, *rank.backend))
        checks.push_back({"few columns", *narrow, {.k = k}, Method::tree});
    checks.push_back({"periodic box", *narrow, {.k = k, .box = {0.75, 0, 1.25}}, Method::tree});

    // The training split comes first, since it alone uses the all-to-all.
    const std::string path = folder->file("result");
    for (const Check& check : checks) {
        std::vector<Neighbor> expected;
        on_root(world, [&] { expected = reference_lists(check); });
        const std::string filter = run_check(world, rank, path, check, Split::train, expected);
        if (world.size() > 1) run_check(world, rank, path, check, Split::queries, expected);
        context.console.say(fmt::format("  {:<14} same bits as the reference{} (filter: {})", check.name,
                                        world.size() > 1 ? ", with each split" : "", filter));
    }
    context.console.say(fmt::format("Self-check passed.\n{}", next_steps));
}

}  // namespace knn::cli
