#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <random>

#include "cli/commands.hpp"
#include "cli/comparison.hpp"
#include "cli/inputs.hpp"
#include "cli/ranks.hpp"
#include "cli/recompute.hpp"
#include "cli/values.hpp"
#include "cluster/search.hpp"
#include "storage/input/listing.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view verify_usage =
    R"(Recomputes some of a result's queries with the plain float64 search, and compares
rows and distances bit for bit. Exits 1 if any differs.

Usage: knn_mpi verify RESULT [options]
)";

constexpr std::string_view verify_examples = R"(Examples:
  knn_mpi verify result.h5
  mpirun -n 8 knn_mpi verify result.h5 --sample 1000 --train 'moved/part.*.h5'
)";

struct VerifyCommand {
    std::string result;
    Arguments train;
    Arguments query;
    int64_t sample = 100;
    std::optional<int> threads;
};

/// One query from each of `sample` equal stretches, so that no part of the result goes unseen. The choice is
/// the same on every rank and in every run.
class Sampler {
public:
    Sampler(RowRange queries, int64_t sample) : queries_(queries), sample_(sample) {}

    std::vector<int64_t> next(int64_t count) {
        std::vector<int64_t> numbers(count);
        for (int64_t& number : numbers) {
            const RowRange stretch = even_part(queries_, sample_, taken_++);
            number = stretch.begin + static_cast<int64_t>(random_() % stretch.size());
        }
        return numbers;
    }

private:
    RowRange queries_;
    int64_t sample_;
    int64_t taken_ = 0;
    std::mt19937_64 random_;
};

/// Collective. Returns the differences of all ranks on rank 0.
Differences check_sample(const Context& context, const ResultReader& result, const RowSource& train,
                         const RowSource& queries, int64_t sample, int threads) {
    const Group& world = context.world;
    const Question question = result.header().question;
    const RowRange train_rows = result.header().train_range();
    const int64_t batch_rows = recompute_batch_rows(question, train.columns());
    ProgressLine progress(context.console,
                          static_cast<double>(sample) * static_cast<double>(train_rows.size()), "pairs");
    Sampler sampler(result.header().query_range(), sample);
    Differences all;
    for (int64_t done = 0; done < sample; done += batch_rows) {
        const std::vector<int64_t> numbers = sampler.next(std::min(batch_rows, sample - done));
        const std::vector<Neighbor> lists =
            recompute(world, question, train, train_rows, queries, numbers, threads, [&](double share) {
                progress.update((static_cast<double>(done) + share * static_cast<double>(numbers.size())) /
                                static_cast<double>(sample));
            });
        const RowRange own = even_part({0, std::ssize(numbers)}, world.size(), world.rank());
        Differences found;
        world.agree(
            [&] { found = compare_lists(result, std::span(numbers).subspan(own.begin, own.size()), lists); });
        all.count += world.reduce(Reduction::sum, found.count);
        for (const std::string& first : world.gather(found.first)) {
            if (all.first.empty()) all.first = first;
        }
    }
    return all;
}

void run(const Context& context, const VerifyCommand& command) {
    const Group& world = context.world;
    std::optional<ResultReader> result;
    world.agree([&] { result.emplace(command.result); });
    const ResultHeader& header = result->header();
    const ResultInputs inputs = reopen_inputs(context, command.result, header, command.train, command.query);
    const ShardSource& train = *inputs.train;
    const ShardSource& queries = inputs.queries();
    on_root(world, [&] { check_question(train, queries, header.question); });

    const int64_t sample = std::min(command.sample, header.queries());
    const Differences differences =
        check_sample(context, *result, train, queries, sample, choose_threads(world, command.threads));
    on_root(world, [&] {
        if (differences.count == 0) return;
        throw Error(fmt::format(
            "{} differs from the reference in {} of the {} checked: {}. If neither the inputs nor the result "
            "changed after the search, this is a fault in knn_mpi or the hardware: please report it.",
            command.result, format_count(differences.count), count_of(sample, "query", "queries"),
            differences.first));
    });
    context.console.say(
        fmt::format("{} has the reference's rows and distances, bit for bit: checked {} of {}.",
                    command.result, format_count(sample), count_of(header.queries(), "query", "queries")));
}

}  // namespace

Invocation parse_verify(Parser& parser) {
    VerifyCommand command;
    add_result(parser, command.result);
    parser.integer("--sample", command.sample, {}, "the most queries to check (default: 100)");
    add_moved_inputs(parser, command.train, command.query);
    add_threads(parser, command.threads);
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(verify_usage, verify_examples));
    require_result(parser);
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
