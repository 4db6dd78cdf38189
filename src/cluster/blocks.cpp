#include "cluster/blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "cluster/block_engine.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

class BlockLoop {
public:
    BlockLoop(const Group& group, const Job& job, const BlockPlan& plan, AnswerStore* store,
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

    void on_store(const std::function<void(AnswerStore&)>& use) {
        const PhaseTimer timer("write", &write_seconds_);
        group_.agree([&] {
            if (group_.is_root()) use(*store_);
        });
    }

    /// Not collective. `share` is of the block in hand.
    void poll(double share) const {
        if (stopping_.requested && stopping_.requested()) throw Error("stopped.", ExitCode::stopped);
        if (!progress_) return;
        const int64_t passes = job_.goal.aim == Aim::pairs ? 2 : 1;
        const int64_t before = start_.answered + start_.counted;
        progress_((static_cast<double>(front_.answered + front_.counted - before) +
                   share * static_cast<double>(block_rows_)) /
                  static_cast<double>(std::max<int64_t>(passes * queries_ - before, 1)));
    }

    void begin(Backend& backend) {
        if (job_.goal.aim == Aim::components) {
            group_.agree([&] { parents_.resize(queries_); });
            std::iota(parents_.begin(), parents_.end(), 0);
            // The other ranks learn of these sets when all are next united.
            if (front_.answered > 0)
                on_store([&](const AnswerStore& store) { store.read_parents(parents_); });
        }
        if (job_.goal.aim == Aim::pairs && front_.counted == 0) {
            on_store([&](AnswerStore& store) {
                store.write_numbers(0, std::array{int64_t{0}}, 1);
                if (queries_ == 0) store.make_room(front_);
            });
        }
        engine_.emplace(group_, backend, job_, plan_, [this](double share) { poll(share); });
    }

    void step() {
        group_.agree([&] { poll(0); });
        const Stopwatch watch;
        const bool counts_lists = job_.goal.aim == Aim::pairs && front_.counted < queries_;
        const RowRange block = pace_.next({counts_lists ? front_.counted : front_.answered, queries_});
        block_rows_ = block.size();
        if (counts_lists) {
            count_lists(block);
        } else if (job_.goal.aim == Aim::pairs) {
            fill_lists(block);
        } else {
            answer(block);
        }
        if (block_rows_ > 0) pace_.took(block_rows_, group_.reduce(Reduction::max, watch.seconds()));
        const double due_seconds =
            group_.reduce(Reduction::max, since_save_.seconds()) + pace_.expected_seconds();
        if (front_.answered < queries_ && due_seconds >= stopping_.checkpoint_seconds) save();
    }

    void answer(RowRange block) {
        if (job_.goal.aim == Aim::nearest) {
            const Neighbors found = engine_->nearest(block);
            on_store([&](AnswerStore& store) {
                store.write_entries(block.begin * found.k, found.neighbors, found.distances, threads());
            });
        } else if (job_.goal.aim == Aim::counts) {
            const std::vector<int64_t> counts = engine_->count(block);
            on_store([&](AnswerStore& store) {
                store.write_numbers(block.begin * std::ssize(job_.goal.radii), counts, threads());
            });
        } else {
            engine_->connect(block, parents_);
        }
        front_.answered = block.end;
        front_.skipped_queries += engine_->skipped_queries();
    }

    void count_lists(RowRange block) {
        std::vector<int64_t> ends = engine_->count(block);
        front_.counted = block.end;
        front_.skipped_queries += engine_->skipped_queries();
        on_store([&](AnswerStore& store) {
            for (int64_t& end : ends) end = front_.counted_entries += end;
            store.write_numbers(block.begin + 1, ends, threads());
            store.make_room(front_);
        });
        group_.broadcast(std::as_writable_bytes(std::span(&front_, 1)));
    }

    /// Of as many of these queries as fit in memory. If not even the first does, a page of its list.
    void fill_lists(RowRange wanted) {
        struct Choice {
            int64_t lists = 0;
            /// Of the first list.
            RowRange entries;
        } choice;
        std::vector<int64_t> offsets;
        on_store([&](const AnswerStore& store) {
            offsets = fitting_offsets(store, wanted);
            choice = {std::ssize(offsets) - 1, {offsets[0], offsets[1]}};
        });
        group_.broadcast(std::as_writable_bytes(std::span(&choice, 1)));
        if (front_.filled_entries > choice.entries.begin || choice.entries.size() >= plan_.most_entries)
            return fill_page(choice.entries);

        block_rows_ = choice.lists;
        const Ragged found = engine_->within({wanted.begin, wanted.begin + choice.lists});
        for (int64_t& offset : offsets) offset -= front_.filled_entries;
        write_lists(found, found.offsets == offsets);
        front_.answered += choice.lists;
    }

    /// Those of the first list, and of as many more as fit.
    [[nodiscard]] std::vector<int64_t> fitting_offsets(const AnswerStore& store, RowRange wanted) const {
        // A query's own row is held for a while too.
        std::vector<int64_t> offsets(std::min(wanted.size(), plan_.most_entries) + 1);
        store.read_numbers(wanted.begin, offsets);
        int64_t lists = 1;
        while (lists + 1 < std::ssize(offsets) &&
               offsets[lists + 1] - offsets[0] + lists < plan_.most_entries)
            ++lists;
        offsets.resize(lists + 1);
        return offsets;
    }

    void fill_page(RowRange entries) {
        block_rows_ = 0;
        // Every rank with rows may send a page of its own.
        Page page{.entries = divide_up(plan_.most_entries, plan_.split == Split::train ? group_.size() : 1)};
        if (front_.filled_entries > entries.begin) page.after = front_.last;
        const Ragged found = engine_->within(front_.answered, page);
        const int64_t left = entries.end - front_.filled_entries;
        write_lists(found, std::min(left, page.entries) <= std::ssize(found.neighbors) &&
                               std::ssize(found.neighbors) <= left);
        front_.last = page.after;
        if (front_.filled_entries == entries.end) ++front_.answered;
    }

    /// The arguments are rank 0's.
    void write_lists(const Ragged& found, bool is_as_counted) {
        if (group_.reduce(Reduction::max, int64_t{group_.is_root() && !is_as_counted ? 1 : 0}) != 0) {
            // A changed input is the likely cause, which this names.
            if (stopping_.before_save) stopping_.before_save();
            throw AgreedError(
                fmt::format("the lists from query {} on do not have the lengths that were counted. If no "
                            "input has changed, "
                            "this is a fault in knn_mpi or the hardware: please report it.",
                            job_.query_rows().begin + front_.answered));
        }
        on_store([&](AnswerStore& store) {
            store.write_entries(front_.filled_entries, found.neighbors, found.distances, threads());
        });
        front_.filled_entries += group_.reduce(Reduction::sum, std::ssize(found.neighbors));
    }

    void share_sets() {
        const PhaseTimer timer("merge", &merge_seconds_);
        unite_across(group_, parents_);
    }

    void save() {
        if (front_ == saved_) return;
        if (stopping_.before_save) stopping_.before_save();
        share_sets();
        on_store([&](AnswerStore& store) { store.save(front_, parents_); });
        saved_ = front_;
        since_save_ = {};
    }

    void end() {
        if (job_.goal.aim == Aim::components) {
            share_sets();
            on_store([&](AnswerStore& store) {
                label_components(parents_, job_.goal.min_size);
                for (int64_t& label : parents_) label += label < 0 ? 0 : job_.train_rows().begin;
                store.write_numbers(0, parents_, threads());
            });
        }
        group_.agree([&] {
            if (progress_) progress_(1);
        });
    }

    const Group& group_;
    const Job& job_;
    const BlockPlan& plan_;
    AnswerStore* store_;
    const ProgressCallback& progress_;
    const Stopping& stopping_;
    int64_t queries_;
    BlockPace pace_;
    Front start_;
    Front saved_;
    /// It moves only once a block's answers are in the store, and no stop comes between the two.
    Front front_;
    /// Of the block in hand. 0 for a page.
    int64_t block_rows_ = 0;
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
                        AnswerStore* store, const Front& front, const ProgressCallback& progress,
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
