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
#include "io/listing.hpp"
#include "io/shard_source.hpp"
#include "search/search.hpp"

namespace knn::cli {
namespace {

/// Shards that have moved keep their dataset, unless the arguments name another.
std::vector<ShardName> moved_names(const std::vector<std::string>& sources, const ShardTable& stored) {
    const std::string dataset = parse_stored_names(stored.files).at(0).dataset;
    std::vector<ShardName> names = expand_sources(sources);
    for (ShardName& name : names) {
        if (name.dataset.empty()) name.dataset = dataset;
    }
    return names;
}

void check_unchanged(const Catalogue& catalogue, const ShardTable& stored, std::string_view option) {
    for (size_t i = 0; i < stored.rows.size(); ++i) {
        const Shard& shard = catalogue.shards()[i];
        if (shard.rows == stored.rows[i]) continue;
        throw InputError(fmt::format(
            "{} has changed: it has {}, and had {} in the search. Give the original rows with {}.",
            shard.name.text(), count_of(shard.rows, "row"), format_count(stored.rows[i]), option));
    }
}

/// Inputs that have moved may be cut into other shards, since only their row numbers matter.
void check_same_size(const Catalogue& catalogue, const ShardTable& stored, std::string_view option) {
    if (catalogue.rows() == stored.total_rows()) return;
    throw InputError(fmt::format("{} gives {}, and the search had {}. Give all of its shards, and no others.",
                                 option, count_of(catalogue.rows(), "row"),
                                 format_count(stored.total_rows())));
}

Catalogue reopen_side(const Context& context, const ShardTable& stored, ReadOptions options,
                      const std::vector<std::string>& moved, std::string_view option) {
    if (!moved.empty()) {
        Catalogue catalogue = open_together(
            context, [&] { return moved_names(moved, stored); }, options);
        on_root(context.world, [&] { check_same_size(catalogue, stored, option); });
        return catalogue;
    }
    std::optional<Catalogue> catalogue;
    try {
        catalogue = open_together(
            context, [&] { return parse_stored_names(stored.files); }, options);
    } catch (const AgreedError& error) {
        throw AgreedError(
            fmt::format("{} If the search's inputs have moved, give them with {}.", error.what(), option),
            error.code());
    }
    on_root(context.world, [&] { check_unchanged(*catalogue, stored, option); });
    return std::move(*catalogue);
}

/// One query from each of `sample` equal stretches, so that no part of the result goes unseen. The choice is
/// the same on every rank and in every run.
class Sampler {
public:
    Sampler(int64_t queries, int64_t sample) : queries_(queries), sample_(sample) {}

    std::vector<int64_t> next(int64_t count) {
        std::vector<int64_t> numbers(count);
        for (int64_t& number : numbers) {
            const RowRange stretch = even_part({0, queries_}, sample_, taken_++);
            number = stretch.begin + static_cast<int64_t>(random_() % stretch.size());
        }
        return numbers;
    }

private:
    int64_t queries_;
    int64_t sample_;
    int64_t taken_ = 0;
    std::mt19937_64 random_;
};

/// Collective. Returns the differences of all ranks on rank 0.
Differences check_sample(const Context& context, const ResultReader& result, const RowSource& train,
                         const RowSource& queries, int64_t sample, int threads) {
    const Group& world = context.world;
    const Question question = result.header().question;
    const int64_t batch_rows = recompute_batch_rows(question, train.columns());
    ProgressLine progress(context.console, static_cast<double>(sample) * static_cast<double>(train.rows()),
                          "pairs");
    Sampler sampler(queries.rows(), sample);
    Differences all;
    for (int64_t done = 0; done < sample; done += batch_rows) {
        const std::vector<int64_t> numbers = sampler.next(std::min(batch_rows, sample - done));
        const std::vector<Neighbor> lists =
            recompute(world, question, train, queries, numbers, threads, [&](double share) {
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

}  // namespace

void run(const Context& context, const VerifyCommand& command) {
    const Group& world = context.world;
    std::optional<ResultReader> result;
    world.agree([&] {
        if (!result.emplace(command.result).header().query && !command.query.empty()) {
            throw InputError(
                fmt::format("the queries of {} were its training rows. Leave out --query.", command.result));
        }
    });
    const ResultHeader& header = result->header();

    const ShardSource train(
        reopen_side(context, header.train, header.read_options, command.train, "--train"));
    std::optional<ShardSource> query;
    if (header.query)
        query.emplace(reopen_side(context, *header.query, header.read_options, command.query, "--query"));
    const ShardSource& queries = query ? *query : train;
    on_root(world, [&] { check_question(train, queries, header.question); });

    const int64_t sample = std::min(command.sample, queries.rows());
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
                    command.result, format_count(sample), count_of(queries.rows(), "query", "queries")));
}

}  // namespace knn::cli
