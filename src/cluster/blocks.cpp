#include "cluster/blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "cluster/block_engine.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

/// Of where the lists from query `first` on end, once `shift` is added. Those of consecutive lists add up,
/// and no change of a single one goes unseen.
uint64_t digest_of_ends(int64_t first, std::span<const int64_t> ends, int64_t shift) {
    uint64_t digest = 0;
    for (const int64_t end : ends)
        digest += static_cast<uint64_t>(end + shift) * (2 * static_cast<uint64_t>(scrambled(first++)) + 1);
    return digest;
}

class BlockLoop {
public:
    BlockLoop(const Group& group, const Job& job, const BlockPlan& plan, AnswerStore& store,
              const Front& front, const ProgressCallback& progress, const Stopping& stopping)
        : group_(group),
          job_(job),
          plan_(plan),
          store_(store),
          progress_(progress),
          stopping_(stopping),
          queries_(job.query_rows().size()),
          pace_(plan, stopping.checkpoint_seconds),
          start_(front),
          saved_(front),
          front_(front) {}

    SearchReport run(Backend& backend) {
        bool is_stopped = false;
        try {
            begin(backend);
            while (front_.answered < queries_) step();
            end();
        } catch (const AgreedError& error) {
            if (error.code() != ExitCode::stopped) throw;
            save();
            is_stopped = true;
        }
        SearchReport report;
        if (engine_) {
            report = engine_->report();
            report.skipped = {engine_->skipped_rows(), front_.skipped_queries};
        }
        report.stopped = is_stopped;
        report.seconds.write = write_seconds_;
        report.seconds.merge = merge_seconds_;
        return report;
    }

    [[nodiscard]] const Front& front() const { return front_; }

private:
    [[nodiscard]] int threads() const { return plan_.budget.threads; }

    /// The store, for one expression, whose time counts as writing.
    [[nodiscard]] auto store() {
        struct Timed {
            PhaseTimer timer;
            AnswerStore* store;
            AnswerStore* operator->() const { return store; }
        };
        return Timed{PhaseTimer("write", &write_seconds_), &store_};
    }

    void on_root(const std::function<void()>& work) const {
        group_.agree([&] {
            if (group_.is_root()) work();
        });
    }

    /// Collective. What the ranks before this one have, and what all have.
    [[nodiscard]] std::pair<int64_t, int64_t> before_and_in_all(int64_t own) const {
        const std::vector<int64_t> each = group_.all_gather_values(own);
        return {std::reduce(each.begin(), each.begin() + group_.rank()),
                std::reduce(each.begin(), each.end())};
    }

    /// Not collective. `share` is of the stage in hand.
    void poll(double share) {
        if (stopping_.requested && stopping_.requested()) throw Error("stopped.", ExitCode::stopped);
        if (!progress_) return;
        const int64_t passes = job_.goal.aim == Aim::pairs ? 2 : 1;
        const int64_t before = start_.answered + start_.counted;
        const double done = static_cast<double>(front_.answered + front_.counted - before) +
                            share * static_cast<double>(stage_rows_);
        shown_ = std::clamp(done / static_cast<double>(std::max<int64_t>(passes * queries_ - before, 1)),
                            shown_, 1.0);
        progress_(shown_);
    }

    /// The sets of all rows are on every rank.
    [[nodiscard]] bool has_parents() const { return job_.goal.aim == Aim::components && !plan_.buckets; }

    void begin(Backend& backend) {
        if (has_parents()) {
            group_.agree([&] { parents_.resize(queries_); });
            std::iota(parents_.begin(), parents_.end(), 0);
            // The other ranks learn of these sets when all are next united.
            if (front_.answered > 0) on_root([&] { store()->read_parents(parents_); });
        }
        if (job_.goal.aim == Aim::pairs && front_.counted == 0) {
            store()->write_numbers(0, std::vector<int64_t>(group_.is_root() ? 1 : 0), 1);
            if (queries_ == 0) store()->make_room(front_);
        }
        engine_.emplace(group_, backend, job_, plan_, [this](double share) { poll(share); });
    }

    /// One stage.
    void step() {
        group_.agree([&] { poll(0); });
        if (job_.goal.aim == Aim::components && plan_.buckets) return label();
        const Stopwatch watch;
        const bool counts_lists = job_.goal.aim == Aim::pairs && front_.counted < queries_;
        const bool fills_lists = job_.goal.aim == Aim::pairs && !counts_lists;
        const RowRange wanted = pace_.next({counts_lists ? front_.counted : front_.answered, queries_});
        const std::vector<RowRange> blocks = fills_lists ? fitting_blocks(wanted) : even_blocks(wanted);
        const int64_t rows = stage_rows_ = blocks.empty() ? 0 : blocks.back().end - wanted.begin;
        engine_->expect(blocks);
        for (const RowRange block : blocks) {
            if (block != blocks.front()) group_.agree([&] { poll(0); });
            counts_lists ? count_lists(block) : fills_lists ? fill_lists(block) : answer(block);
        }
        if (blocks.empty()) {
            fill_page();
        } else {
            pace_.took(rows, group_.reduce(Reduction::max, watch.seconds()));
        }
        const double due_seconds =
            group_.reduce(Reduction::max, since_save_.seconds()) + pace_.expected_seconds();
        if (front_.answered < queries_ && due_seconds >= stopping_.checkpoint_seconds) save();
    }

    [[nodiscard]] std::vector<RowRange> even_blocks(RowRange stage) const {
        std::vector<RowRange> blocks(divide_up(stage.size(), plan_.most_block_rows));
        for (int64_t i = 0; i < std::ssize(blocks); ++i) blocks[i] = even_part(stage, std::ssize(blocks), i);
        return blocks;
    }

    void label() {
        stage_rows_ = queries_;
        engine_->label([&](RowRange rows, std::span<const int64_t> labels) {
            store()->write_numbers(rows.begin, labels, threads());
        });
        front_.answered = queries_;
        front_.skipped_queries = engine_->skipped_queries();
    }

    void answer(RowRange block) {
        const int64_t first = engine_->own_share(block).begin;
        if (job_.goal.aim == Aim::nearest) {
            const Neighbors found = engine_->nearest(block);
            store()->write_entries(first * found.k, found.neighbors, found.distances, threads());
        } else if (job_.goal.aim == Aim::counts) {
            const std::vector<int64_t> counts = engine_->count(block);
            store()->write_numbers(first * std::ssize(job_.goal.radii), counts, threads());
        } else {
            engine_->connect(block, parents_);
        }
        front_.answered = block.end;
        front_.skipped_queries += engine_->skipped_queries();
    }

    void count_lists(RowRange block) {
        std::vector<int64_t> ends = engine_->count(block);
        const auto [before, in_all] = before_and_in_all(std::reduce(ends.begin(), ends.end()));
        for (int64_t entries = front_.counted_entries + before; int64_t & end : ends) end = entries += end;
        store()->write_numbers(engine_->own_share(block).begin + 1, ends, threads());
        front_.counted = block.end;
        front_.counted_entries += in_all;
        front_.skipped_queries += engine_->skipped_queries();
        store()->make_room(front_);
    }

    /// The front of these queries, in blocks whose lists fit in memory. None, if not even the first list
    /// does.
    [[nodiscard]] std::vector<RowRange> fitting_blocks(RowRange wanted) {
        std::vector<RowRange> blocks;
        on_root([&] {
            while (!wanted.empty() && std::ssize(blocks) < plan_.stage_blocks) {
                const std::vector<int64_t> offsets = fitting_offsets(wanted);
                if (front_.filled_entries > offsets[0] || offsets[1] - offsets[0] >= plan_.most_entries)
                    return;
                blocks.push_back({wanted.begin, wanted.begin + std::ssize(offsets) - 1});
                wanted.begin = blocks.back().end;
            }
        });
        return group_.all_gather_joined<RowRange>(blocks);
    }

    void fill_lists(RowRange block) {
        const Ragged found = engine_->within(block);
        const auto [before, in_all] = before_and_in_all(std::ssize(found.neighbors));
        const int64_t first_entry = front_.filled_entries + before;
        uint64_t digest =
            digest_of_ends(engine_->own_share(block).begin, std::span(found.offsets).subspan(1), first_entry);
        on_root([&] {
            std::vector<int64_t> counted(block.size());
            store()->read_numbers(block.begin + 1, counted);
            digest -= digest_of_ends(block.begin, counted, 0);
        });
        const std::vector<uint64_t> digests = group_.all_gather_values(digest);
        check_as_counted(std::reduce(digests.begin(), digests.end()) == 0);
        store()->write_entries(first_entry, found.neighbors, found.distances, threads());
        front_.filled_entries += in_all;
        front_.answered = block.end;
    }

    /// Those of the first list, and of as many more as fit.
    [[nodiscard]] std::vector<int64_t> fitting_offsets(RowRange wanted) {
        // A query's own row is held for a while too.
        std::vector<int64_t> offsets(std::min({wanted.size(), plan_.most_block_rows, plan_.most_entries}) +
                                     1);
        store()->read_numbers(wanted.begin, offsets);
        int64_t lists = 1;
        while (lists + 1 < std::ssize(offsets) &&
               offsets[lists + 1] - offsets[0] + lists < plan_.most_entries)
            ++lists;
        offsets.resize(lists + 1);
        return offsets;
    }

    /// Part of the next list, which is too long to hold.
    void fill_page() {
        std::array<int64_t, 2> ends{};
        on_root([&] { store()->read_numbers(front_.answered, ends); });
        group_.broadcast(std::as_writable_bytes(std::span(ends)));
        // Every rank with rows may send a page of its own.
        Page page{.entries = divide_up(plan_.most_entries, plan_.split == Split::train ? group_.size() : 1)};
        if (front_.filled_entries > ends[0]) page.after = front_.last;
        const Ragged found = engine_->within(front_.answered, page);
        const int64_t entries = group_.reduce(Reduction::sum, std::ssize(found.neighbors));
        const int64_t left = ends[1] - front_.filled_entries;
        check_as_counted(std::min(left, page.entries) <= entries && entries <= left);
        store()->write_entries(front_.filled_entries, found.neighbors, found.distances, threads());
        front_.filled_entries += entries;
        front_.last = page.after;
        if (front_.filled_entries == ends[1]) ++front_.answered;
    }

    /// The argument is the same on every rank.
    void check_as_counted(bool is_as_counted) const {
        if (is_as_counted) return;
        // A changed input is the likely cause, which this names.
        if (stopping_.before_save) stopping_.before_save();
        throw AgreedError(fmt::format(
            "the lists from query {} on do not have the lengths that were counted. If no input has "
            "changed, this is a fault in knn_mpi or the hardware: please report it.",
            job_.query_rows().begin + front_.answered));
    }

    void share_sets() {
        const PhaseTimer timer("merge", &merge_seconds_);
        unite_across(group_, parents_);
    }

    void save() {
        if (front_ == saved_) return;
        if (stopping_.before_save) stopping_.before_save();
        share_sets();
        store()->save(front_, parents_);
        saved_ = front_;
        since_save_ = {};
    }

    void end() {
        if (has_parents()) {
            share_sets();
            label_components(parents_, job_.goal.min_size);
            for (int64_t& label : parents_) label += label < 0 ? 0 : job_.train_rows().begin;
            for (const RowRange block : even_blocks({0, queries_})) {
                const RowRange own = engine_->own_share(block);
                store()->write_numbers(own.begin, std::span(parents_).subspan(own.begin, own.size()),
                                       threads());
            }
        }
        group_.agree([&] {
            if (progress_) progress_(1);
        });
    }

    const Group& group_;
    const Job& job_;
    const BlockPlan& plan_;
    AnswerStore& store_;
    const ProgressCallback& progress_;
    const Stopping& stopping_;
    int64_t queries_;
    BlockPace pace_;
    Front start_;
    Front saved_;
    /// It moves only once a block's answers are in the store, and no stop comes between the two.
    Front front_;
    /// Of the stage in hand. 0 for a page.
    int64_t stage_rows_ = 0;
    double shown_ = 0;
    Stopwatch since_save_;
    double write_seconds_ = 0;
    double merge_seconds_ = 0;
    std::vector<int64_t> parents_;
    std::optional<BlockEngine> engine_;
};

}  // namespace

Pairs pairs_done(const Job& job, const Front& front) {
    return Pairs{job.train_rows().size()} * (front.answered + front.counted) /
           (job.goal.aim == Aim::pairs ? 2 : 1);
}

SearchReport run_blocks(const Group& group, Backend& backend, const Job& job, const BlockPlan& plan,
                        AnswerStore& store, const Front& front, const ProgressCallback& progress,
                        const Stopping& stopping) {
    const Stopwatch watch;
    const int64_t earlier_bytes = group.received_bytes();
    BlockLoop loop(group, job, plan, store, front, progress, stopping);
    SearchReport report = loop.run(backend);
    report.bytes_exchanged = group.received_bytes() - earlier_bytes;
    report.split = plan.split;
    report.seconds.total = watch.seconds();
    // As with the other pairs, each of the two passes counts half.
    if (job.goal.aim == Aim::pairs) report.pairs.pruned /= 2;
    combine_reports(group, report);
    report.pairs.resumed = pairs_done(job, front);
    report.pairs.total = pairs_done(job, loop.front());
    return report;
}

}  // namespace knn
