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
#include "cli/values.hpp"
#include "cli/write_shard.hpp"
#include "core/reference.hpp"
#include "io/result_writer.hpp"
#include "io/shard_source.hpp"
#include "search/search.hpp"

namespace knn::cli {
namespace {

constexpr Recipe recipe{.columns = 40, .clusters = 12, .seed = 1};
constexpr int64_t least_train_rows = 12'000;
constexpr int64_t least_rows_a_rank = 32;
constexpr int64_t train_shards = 3;
constexpr int64_t query_rows = 100;
constexpr int64_t k = 10;
/// Small enough that there are several chunks and batches.
constexpr PlanOverrides overrides{.chunk_rows = 1000, .batch_rows = 64};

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
    Table(const TemporaryFolder& folder, Side side, int64_t rows, int64_t shards)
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
                .path = folder.file(fmt::format("{}.{}", side == Side::train ? "train" : "query", i)),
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

void compare_with_reference(const std::string& path, const Table& train, const Table& queries) {
    const ResultReader result(path);
    const Question question = result.header().question;
    std::vector<std::byte> train_buffer;
    std::vector<std::byte> query_buffer;
    std::vector<int64_t> numbers(query_rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Differences differences = compare_lists(
        result, numbers,
        reference_search(question, train.make_rows(train_buffer), queries.make_rows(query_buffer)));
    if (differences.count == 0) return;
    throw Error(fmt::format(
        "the self-check failed: under {}, {} of {} lists are wrong: {}. Do not trust this build on these "
        "devices. "
        "Try another --backend, and report this with the output of knn_mpi --version and knn_mpi devices.",
        metric_name(question.metric), differences.count, query_rows, differences.first));
}

}  // namespace

void run(const Context& context, const SelfCheckCommand& command) {
    const Group& world = context.world;
    const int64_t train_rows = std::max(least_train_rows, least_rows_a_rank * world.size());
    context.console.say(fmt::format("Self-check: {} generated rows x {} columns, {} queries, k = {}, on {}",
                                    format_count(train_rows), recipe.columns, query_rows, k,
                                    count_of(world.size(), "rank")));
    const PlacedRank rank = place_rank(world, command.placement);
    announce_ranks(context, rank.placement);

    std::optional<TemporaryFolder> folder;
    std::optional<Table> train;
    std::optional<Table> queries;
    world.agree([&] {
        folder.emplace();
        train.emplace(*folder, Side::train, train_rows, train_shards);
        queries.emplace(*folder, Side::query, query_rows, 1);
    });

    for (const Metric metric : numeric_metrics) {
        const ResultHeader header{{metric, k},
                                  {},
                                  KNN_VERSION,
                                  shard_table(train->stored().catalogue()),
                                  shard_table(queries->stored().catalogue())};
        const std::string path = folder->file(metric_name(metric));
        std::optional<ResultWriter> writer;
        on_root(world, [&] { writer.emplace(path, header, false, std::span<const std::string>()); });
        const SearchReport report =
            search(world, *rank.backend, train->stored(), queries->stored(), writer ? &*writer : nullptr,
                   header.question, {rank.placement.budget, overrides});
        on_root(world, [&] {
            writer->commit();
            writer.reset();
            compare_with_reference(path, *train, *queries);
        });
        context.console.say(fmt::format("  {:<14} same bits as the reference (filter: {})",
                                        metric_name(metric), report.filter_name));
    }
    context.console.say(fmt::format("Self-check passed.\n{}", next_steps));
}

}  // namespace knn::cli
