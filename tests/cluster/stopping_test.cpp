// A search that is cut anywhere, and continued by any ranks, gives the reference's bits.

#include <map>
#include <thread>

#include "cluster/work.hpp"
#include "core/merge.hpp"
#include "tests/cluster/trial.hpp"

namespace knn::test {
namespace {

using Stop = OnEveryRank;

/// A sink and a store in one, which outlives the searches that use it.
class Disk final : public ResultSink, public CheckpointStore {
public:
    explicit Disk(int64_t k) : k_(k) {}

    void write(RowRange queries, std::span<const Neighbor> lists, int /*threads*/) override {
        EXPECT_EQ(queries.begin * k_, std::ssize(result));
        result.insert(result.end(), lists.begin(), lists.end());
    }

    void merge_stored(RowRange queries, std::span<Neighbor> lists) const override {
        for (int64_t i = 0; i < queries.size(); ++i)
            merge_into(lists.subspan(i * k_, k_), stored_.at(queries.begin + i));
    }

    void read_limits(RowRange queries, std::span<Neighbor> limits) const override {
        for (int64_t i = 0; i < queries.size(); ++i) limits[i] = stored_.at(queries.begin + i).back();
    }

    void save(std::span<const WorkItem> left, std::span<const Neighbor> first_lists) override {
        EXPECT_TRUE(work.empty() || pairs_left(left) < pairs_left(work)) << "a checkpoint without progress";
        EXPECT_EQ(left.front().queries.begin * k_, std::ssize(result));
        work.assign(left.begin(), left.end());
        for (int64_t i = 0; i * k_ < std::ssize(first_lists); ++i) {
            const std::span<const Neighbor> list = first_lists.subspan(i * k_, k_);
            stored_[left.front().queries.begin + i].assign(list.begin(), list.end());
        }
        ++saves;
        if (!first_lists.empty()) ++saves_in_mid_batch;
    }

    std::vector<Neighbor> result;
    std::vector<WorkItem> work;
    std::atomic<int64_t> saves = 0;
    int64_t saves_in_mid_batch = 0;

private:
    int64_t k_;
    std::map<int64_t, std::vector<Neighbor>> stored_;
};

/// Collective. Rank 0's work, on every rank.
std::vector<WorkItem> shared_work(std::vector<WorkItem> work) {
    const auto share = [](auto& value) { world().broadcast(std::as_writable_bytes(std::span(&value, 1))); };
    const auto share_size = [&](auto& values) {
        size_t size = values.size();
        share(size);
        values.resize(size);
    };
    share_size(work);
    for (WorkItem& item : work) {
        share(item.queries);
        share(item.has_lists);
        share_size(item.rows_left);
        for (RowRange& rows : item.rows_left) share(rows);
    }
    return work;
}

SearchReport run(Trial& trial, Disk& disk, Stopping stopping) {
    stopping.store = &disk;
    return search(trial.group, trial.backend, trial.train, trial.queries, &disk, trial.question,
                  trial.options, {}, stopping);
}

/// The reference's lists over the whole table, cut down to the selection.
void expect_reference(const Trial& trial, const Disk& disk) {
    if (!world().is_root()) return;
    const RowRange train = trial.options.selection.train_rows(trial.train);
    const RowRange queries = trial.options.selection.query_rows(trial.queries);
    Question everything = trial.question;
    everything.k = trial.train.rows();
    const std::vector<Neighbor> all =
        reference_search(everything, trial.train_table.view(), trial.query_table.view());
    std::vector<Neighbor> expected;
    for (int64_t query = queries.begin; query < queries.end; ++query) {
        int64_t taken = 0;
        for (const Neighbor& entry : std::span(all).subspan(query * everything.k, everything.k)) {
            if (entry.row >= train.begin && entry.row < train.end && taken++ < trial.question.k)
                expected.push_back(entry);
        }
    }
    EXPECT_TRUE(disk.result == expected);
}

/// Few distinct rows, so that ties cross every cut.
Table tied_rows(int64_t rows, uint64_t seed) {
    Random random(seed);
    return {ElementType::float32, rows, 3,
            [&](int64_t, int64_t) { return static_cast<double>(1 + random.below(3)); }};
}

RowRange any_range(Random& random, int64_t rows, int64_t least) {
    const int64_t size = least + random.below(rows - least + 1);
    const int64_t begin = random.below(rows - size + 1);
    return {begin, begin + size};
}

TEST_F(Stop, ThePlainLoopTakesOverFromAWaveThatIsTooSlow) {
    const Table rows = tied_rows(300, 1);
    for (const int64_t waves : {0, 2, 10}) {
        Trial trial(rows, rows, {Metric::euclidean, 4, true});
        trial.group = Group::solo();
        setenv("KNN_TOURNAMENT", "3", 1);
        Plan plan = trial.plan();
        unsetenv("KNN_TOURNAMENT");
        ASSERT_TRUE(plan.tournament);
        plan.tournament.value().patience_seconds = 0.3;
        Disk disk(4);
        std::atomic<bool> has_slept = false;
        trial.train.before_read = [&](RowRange) {
            if (disk.saves >= waves && !has_slept.exchange(true))
                std::this_thread::sleep_for(std::chrono::milliseconds(350));
        };
        const SearchReport report = run_search(trial.group, trial.backend, trial.train, trial.queries, &disk,
                                               plan, {}, {.store = &disk, .checkpoint_seconds = 0});
        EXPECT_EQ(report.pairs.total, 300 * 300);
        EXPECT_GT(trial.queries.rows_read, 0) << "only the plain loop reads the queries";
        expect_reference(trial, disk);
    }
}

TEST_F(Stop, AndResumeOnOtherRanksWithAnotherPlan) {
    Random random(5);
    int64_t stops = 0;
    for (int i = 0; i < 12; ++i) {
        SCOPED_TRACE(i);
        const Table rows = tied_rows(150 + random.below(150), i);
        const Question question{i % 2 == 0 ? Metric::euclidean : Metric::manhattan, 1 + random.below(20),
                                i % 3 == 0};
        Trial trial(rows, rows, question);
        trial.options.selection = {any_range(random, 150, 100), any_range(random, 60, 20)};
        Disk disk(question.k);
        for (int64_t done = 0;; ++stops) {
            trial.options.overrides = {4 + random.below(20), 5 + random.below(40), 8 + random.below(60)};
            if (random.below(2) == 0) trial.options.overrides.round_rows.reset();
            trial.options.overrides.split = random.below(2) == 0 ? Split::train : Split::queries;
            trial.options.overrides.method = random.below(3) == 0 ? Method::tree : Method::filter;
            trial.options.overrides.pilot = random.below(2) == 0;
            trial.group = random.below(3) == 0 ? Group::solo() : world();
            const int64_t last_save = disk.saves + 1 + random.below(3);
            SearchReport report;
            if (world().is_root() || trial.group.size() > 1) {
                report = run(trial, disk,
                             {.checkpoint_seconds = 0, .requested = [&] { return disk.saves >= last_save; }});
                EXPECT_EQ(report.pairs.resumed, done);
                EXPECT_GT(report.pairs.total, done);
            }
            done = world().reduce(Reduction::max, static_cast<int64_t>(report.pairs.total));
            if (world().reduce(Reduction::max, int64_t{report.stopped ? 1 : 0}) == 0) {
                EXPECT_EQ(done,
                          trial.options.selection.train->size() * trial.options.selection.queries->size());
                break;
            }
            trial.options.work_left = shared_work(disk.work);
        }
        expect_reference(trial, disk);
    }
    EXPECT_GE(stops, 4);
}

TEST_F(Stop, InMidBatchWithOneRoundAndNoCopyOfTheLists) {
    Trial trial(floats(3000L * world().size(), 17, 1), floats(2, 17, 2), {.k = 4}, {.chunk_rows = 100});
    // A GPU ends a scan between the uploads that have arrived.
    trial.train.before_read = [](RowRange) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    Disk undisturbed(4);
    run(trial, undisturbed, {.checkpoint_seconds = 600});
    EXPECT_EQ(undisturbed.saves, 0);
    EXPECT_EQ(trial.backend.scans, 1);
    const int64_t allocated_bytes = trial.backend.allocated_bytes.exchange(0);

    trial.queries.rows_read = 0;
    trial.backend.before_scan = [](const ScanRequest& request, int64_t scan) {
        // The search before made scan 0. After a checkpoint, what was found already bounds the rest.
        EXPECT_EQ(!request.limits.empty() && request.limits[1]<no_neighbor(), scan> 1);
    };
    Disk disk(4);
    EXPECT_FALSE(run(trial, disk, {.checkpoint_seconds = 0}).stopped);
    EXPECT_TRUE(!world().is_root() || disk.saves_in_mid_batch > 0);
    EXPECT_EQ(trial.backend.allocated_bytes, allocated_bytes + 2 * int64_t{sizeof(Neighbor)});
    EXPECT_EQ(world().reduce(Reduction::sum, trial.queries.rows_read.load()), 2);
    expect_reference(trial, disk);
}

TEST_F(Stop, AResumedSearchAllocatesNoMoreThanThePlanCounts) {
    const std::vector<WorkItem> work{{{0, 20}, {{3, 9}, {50, 70}, {71, 400}}, true}, {{20, 30}, {{0, 400}}}};
    Trial trial(floats(400, 6, 1), floats(30, 6, 2), {.k = 30});
    trial.options.work_left = work;
    Disk disk(30);
    disk.save(work, std::vector<Neighbor>(size_t{20} * 30, no_neighbor()));
    const RankPlan own = trial.plan().ranks[world().rank()];
    const Footprint footprint = trial.backend.footprint({trial.question, 6});
    EXPECT_EQ(run(trial, disk, {}).pairs.resumed, 20 * (3 + 41 + 1));
    EXPECT_LE(trial.backend.allocated_bytes + own.sample_rows * trial.train.row_bytes(),
              own.memory_bytes - footprint.host_fixed_bytes -
                  own.sizes.batch_rows * footprint.host_bytes_per_query -
                  own.sizes.chunk_rows * footprint.host_bytes_per_chunk_row);
}

TEST_F(Stop, PairsAreCountedBeyond64Bits) {
    constexpr int64_t count = int64_t{1} << 33;
    struct Ones final : RowSource {
        [[nodiscard]] int64_t rows() const override { return count; }
        [[nodiscard]] int64_t columns() const override { return 20; }
        [[nodiscard]] ElementType type() const override { return ElementType::uint8; }
        void read(RowRange range, std::byte* out, int /*threads*/) const override {
            std::fill_n(out, range.size() * columns(), std::byte{1});
        }
    } const ones;
    PlanOptions options{placed.placement.budget, {.chunk_rows = 10, .round_rows = count}};
    options.work_left = std::vector{WorkItem{{count - 2, count}, {{0, 10}}}};
    ProbeSink sink;
    const PairCounts pairs = search(world(), *placed.backend, ones, ones, &sink, {.k = 1}, options).pairs;
    EXPECT_TRUE(pairs.total == Pairs{1} << 66U && pairs.resumed == pairs.total - 20);
}

/// Holds a scan until it is told to end. The limit only keeps a failing test from hanging.
void wait_to_be_ended(const ScanRequest& request) {
    for (const Stopwatch watch; request.progress(0) == Urge::go_on && watch.seconds() < 60;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_EQ(request.progress(0), Urge::end_now);
}

TEST_F(Stop, OnOneRankEndsEveryRanksScan) {
    // A device may finish so few rows whole, in the batch under way and in the one queued behind it.
    Trial trial(floats(600, 4, 1), floats(14, 4, 2), {.k = 4}, {.chunk_rows = 10, .batch_rows = 5});
    trial.backend.before_scan = [](const ScanRequest& request, int64_t) { wait_to_be_ended(request); };
    Disk disk(4);
    const bool is_last_rank = world().rank() == world().size() - 1;
    const SearchReport report =
        run(trial, disk, {.requested = [&] { return is_last_rank && trial.backend.scans > 0; }});
    EXPECT_TRUE(report.stopped);
    EXPECT_EQ(disk.saves, world().is_root() ? 1 : 0);

    trial.backend.before_scan = [](const ScanRequest&, int64_t) {};
    trial.options.work_left = shared_work(disk.work);
    EXPECT_EQ(run(trial, disk, {}).pairs.resumed, report.pairs.total);
    expect_reference(trial, disk);
}

TEST_F(Stop, RanksThatDivideTheQueriesKeepTheRowsThatAllFinished) {
    Trial trial(tied_rows(4000, 1), tied_rows(3L * world().size(), 2), {.k = 4},
                {.chunk_rows = 50, .split = Split::queries});
    // All but the last rank finish their scans.
    const bool is_last_rank = world().rank() == world().size() - 1;
    trial.backend.before_scan = [&](const ScanRequest& request, int64_t) {
        if (is_last_rank) wait_to_be_ended(request);
    };
    Disk disk(4);
    const Stopwatch watch;
    const SearchReport report =
        run(trial, disk,
            {.requested = [&] { return is_last_rank && trial.backend.scans > 0 && watch.seconds() > 0.1; }});
    EXPECT_EQ(report.pairs.total % trial.queries.rows(), 0);

    trial.backend.before_scan = [](const ScanRequest&, int64_t) {};
    if (report.stopped) {
        if (report.pairs.total > 0) trial.options.work_left = shared_work(disk.work);
        trial.options.overrides.split = Split::train;
        EXPECT_EQ(run(trial, disk, {}).pairs.resumed, report.pairs.total);
    }
    expect_reference(trial, disk);
}

TEST_F(Stop, BeforeAnyWorkSavesNothing) {
    Trial trial(floats(60, 4, 1), floats(9, 4, 2), {.k = 4});
    Disk disk(4);
    const SearchReport report = run(trial, disk, {.checkpoint_seconds = 0, .requested = [] { return true; }});
    EXPECT_TRUE(report.stopped);
    EXPECT_EQ(report.pairs.total, 0);
    EXPECT_EQ(disk.saves, 0);
}

TEST_F(Stop, ADeviceOutOfMemoryEndsEveryRanksScanAndKeepsTheCheckpoint) {
    Trial trial(floats(600, 4, 1), floats(20, 4, 2), {.k = 4}, {.batch_rows = 5});
    Disk disk(4);
    run(trial, disk, {.checkpoint_seconds = 0, .requested = [&] { return disk.saves > 0; }});
    trial.options.work_left = shared_work(disk.work);
    const int64_t saves = disk.saves;

    trial.backend.before_scan = [](const ScanRequest& request, int64_t) {
        if (world().rank() == world().size() - 1) throw Error("the device is out of memory");
        wait_to_be_ended(request);
    };
    EXPECT_EQ(agreed_failure(ExitCode::failure, [&] { run(trial, disk, {}); }),
              "the device is out of memory");
    EXPECT_EQ(disk.saves, saves);

    trial.backend.before_scan = [](const ScanRequest&, int64_t) {};
    EXPECT_GT(run(trial, disk, {}).pairs.resumed, 0);
    expect_reference(trial, disk);
}

TEST_F(Stop, NeedsAStore) {
    Trial trial(floats(60, 4, 1), floats(9, 4, 2), {.k = 4});
    const std::string message = agreed_failure(ExitCode::failure, [&] {
        search(world(), trial.backend, trial.train, trial.queries, &trial.sink, trial.question, trial.options,
               {}, {.checkpoint_seconds = 1});
    });
    EXPECT_NE(message.find("no store"), std::string::npos);
}

}  // namespace
}  // namespace knn::test
