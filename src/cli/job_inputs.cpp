#include "cli/job_inputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/question_text.hpp"
#include "cli/signals.hpp"
#include "cluster/search.hpp"
#include "storage/checkpoint/fingerprint.hpp"
#include "storage/checkpoint/stamps.hpp"
#include "storage/file/output_path.hpp"
#include "storage/input/listing.hpp"
#include "storage/snapshot/box.hpp"

namespace knn::cli {
namespace {

/// The files that the search reads besides its shards.
std::vector<std::string> other_inputs(const JobOptions& options, const SharedGroups& groups) {
    std::vector<std::string> files = list_files(options.train);
    std::ranges::copy(list_files(options.query), std::back_inserter(files));
    std::ranges::copy(groups.files(), std::back_inserter(files));
    if (!options.config.empty()) files.push_back(options.config);
    std::ranges::transform(files, files.begin(), absolute_path);
    return files;
}

/// Collective: the ranks share the shards, as they did in probing them.
std::string fingerprint_together(const Group& group, const ShardSource& source, RowRange used) {
    std::vector<int64_t> samples(source.catalogue().shards().size());
    const RowRange own = even_part({0, std::ssize(samples)}, group.size(), group.rank());
    let_stamps_settle(source.catalogue());
    group.agree([&] {
        for (int64_t shard = own.begin; shard < own.end; ++shard) {
            stop_if_signalled();
            source.watch(shard);
            samples[shard] = sample_shard(source, shard, used);
        }
    });
    group.reduce(Reduction::sum, samples);
    return side_fingerprint(source, samples);
}

const std::string& first_path(const ShardSource& source) {
    return source.catalogue().shards().front().name.path;
}

/// The lengths that the first shard's header gives to the columns in use.
std::vector<double> declared_box(const ShardSource& source) {
    std::vector<double> lengths = snapshot_box(first_path(source));
    const std::optional<RowRange>& axes = source.catalogue().options().columns.range;
    if (lengths.size() > 1 && axes && axes->end <= std::ssize(lengths))
        lengths = {lengths.begin() + axes->begin, lengths.begin() + axes->end};
    return box_of(lengths, source.columns());
}

/// For --box auto.
void check_declared_box(const std::vector<double>& box, const ShardSource& train,
                        const ShardSource& queries) {
    constexpr std::string_view remedy = "Give the lengths yourself, as in --box 100.";
    if (box.empty()) {
        throw InputError(fmt::format(
            "--box auto needs a positive attribute BoxSize in the group Header, and {} has none. {}",
            first_path(train), remedy));
    }
    if (!train.catalogue().options().columns.names.empty() &&
        std::ranges::count(box, box.front()) != std::ssize(box)) {
        throw InputError(fmt::format(
            "the box of {} is no cube, and --box auto cannot tell which side each named column has. {}",
            first_path(train), remedy));
    }
    if (const std::vector<double> other = declared_box(queries); !other.empty() && other != box) {
        throw InputError(fmt::format("--box auto finds different boxes in {} and {}. {}", first_path(train),
                                     first_path(queries), remedy));
    }
}

std::string describe_range(const std::optional<RowRange>& range) {
    return range ? fmt::format("; only rows {}:{}", range->begin, range->end) : "";
}

}  // namespace

JobInputs::JobInputs(const Context& context, const JobOptions& options)
    : train_(open_side(context, options, Side::train)) {
    const Group& world = context.world;
    if (!options.query.empty()) query_.emplace(open_side(context, options, Side::query));
    on_root(world, [&] { check_columns(train_.catalogue(), queries().catalogue()); });

    header_ = {.question = options.question,
               .read_options = train_.catalogue().options(),
               .knn_mpi_version = KNN_VERSION,
               .train = shard_table(train_.catalogue()),
               .train_rows = options.train_rows,
               .query_rows = options.query_rows,
               .goal = options.goal};
    if (query_) header_.query = shard_table(query_->catalogue());
    if (const ColumnChoice& own = queries().catalogue().options().columns;
        own != header_.read_options.columns)
        header_.query_columns = own;
    choose_box(world, options);
    on_root(world, [&] {
        check_question(train_, queries(), header_.question, {header_.train_rows, header_.query_rows},
                       header_.goal.aim);
    });
    read_groups(world, options);
    on_root(world, [&] { header_.other_inputs = other_inputs(options, *groups_); });
    take_fingerprint(world);
}

void JobInputs::choose_box(const Group& group, const JobOptions& options) {
    on_root(group, [&] {
        snapshot_box_ = declared_box(train_);
        if (options.is_box_auto) check_declared_box(snapshot_box_, train_, queries());
    });
    snapshot_box_.resize(group.reduce(Reduction::max, std::ssize(snapshot_box_)));
    group.broadcast(std::as_writable_bytes(std::span(snapshot_box_)));
    header_.question.box =
        options.is_box_auto ? snapshot_box_ : box_of(options.question.box, train_.columns());
}

void JobInputs::read_groups(const Group& group, const JobOptions& options) {
    header_.groups = {options.train_groups, options.query_groups};
    groups_.emplace(group, header_, stop_if_signalled);
    if (header_.question.grouping == Grouping::any) return;
    group.agree([&] {
        header_.groups = {absolute_sources(options.train_groups), absolute_sources(options.query_groups),
                          groups_->codes().digest()};
    });
}

void JobInputs::take_fingerprint(const Group& group) {
    const std::string of_train = fingerprint_together(group, train_, header_.train_range());
    // In a self-join the two ranges may differ, and both must be sampled.
    const std::string of_queries =
        header_.has_own_queries() ? fingerprint_together(group, queries(), header_.query_range()) : "";
    header_.fingerprint = search_fingerprint(header_, of_train, of_queries);
}

std::vector<std::string> JobInputs::files() const {
    std::vector<std::string> paths = header_.other_inputs;
    for (const ShardSource* side : {&train_, &queries()})
        std::ranges::copy(side->catalogue().files(), std::back_inserter(paths));
    return paths;
}

void JobInputs::announce(const Console& console) const {
    const Question& question = header_.question;
    console.say("Train:    " + describe_table(train_.catalogue()) + describe_range(header_.train_rows));
    const char* const self = question.exclude_self ? "the training rows, each left out of its own list"
                                                   : "the training rows, each included in its own search";
    if (header_.goal.aim != Aim::components) {
        console.say("Queries:  " + (query_ ? describe_table(query_->catalogue()) : self) +
                    describe_range(header_.query_rows));
    }
    console.say("Wanted:   " + describe_question(header_));
    if (snapshot_box_.empty() || snapshot_box_ == question.box) return;
    console.say(fmt::format(
        "Note:     the header of {} gives a periodic box of {}, and this search is in {}.{}",
        first_path(train_), format_box(snapshot_box_), question.is_periodic() ? "another" : "open space",
        is_euclidean(question.metric) ? " Pass --box auto to use the header's." : ""));
}

}  // namespace knn::cli
