#pragma once

#include "index/own_rows.hpp"

namespace knn {

/// Who asks, and how.
struct Asking {
    const Queries& queries;
    const SearchOptions& options;
    /// Makes given queries part of a self-join: the first is the index's row of this number, which need not
    /// exist.
    std::optional<int64_t> first_row;
    /// Where a query is stored, for messages. It may be empty.
    std::function<std::string(int64_t)> locate;
};

/// What stands behind an Index, and behind the command line's questions other than the plain nearest. It
/// turns each question into a Task. This one has the rows of one process, and a class that derives from it
/// those of many. One call at a time. Calls throw Error.
class Engine {
public:
    Engine(Site site, const IndexOptions& options);
    virtual ~Engine() = default;
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;

    [[nodiscard]] virtual int64_t size() const { return own_rows(); }
    [[nodiscard]] virtual int64_t columns() const { return own_.table().columns(); }
    /// Those of this process.
    [[nodiscard]] int64_t own_rows() const { return own_.table().rows(); }
    [[nodiscard]] virtual int64_t own_skipped_rows() const { return own_.skipped_rows(); }
    [[nodiscard]] bool uses_cuda() const { return own_.device_arrays() != nullptr; }

    /// Its rows are searched in buckets by position, and not where they were added.
    [[nodiscard]] virtual bool has_buckets() const { return false; }

    virtual void add(const Rows& rows) { own_.add(rows); }
    virtual void clear() { own_.clear(); }
    /// Where an own row is stored, for messages. It lasts until clear().
    void set_locate(std::function<std::string(int64_t)> locate) {
        own_.table().set_locate(std::move(locate));
    }

    /// `output` is called once the arguments have been checked.
    void search(const Asking& asking, int64_t k, const std::function<Output()>& output);
    /// A page is for one query, and every process passes the same. On the query's, it is then turned to the
    /// next.
    Ragged within(const Asking& asking, double radius, Page* page = nullptr);
    std::vector<int64_t> count(const Asking& asking, const std::vector<double>& radii);
    std::vector<int64_t> components(double radius, int64_t min_size, const SearchOptions& options);

    /// The same in pieces, if it has_buckets().
    void label(double radius, const SearchOptions& options, const Labeller& labeller);

    // The parts of components(), for a caller that goes through the rows in pieces. `parents` has one for
    // each row of the whole index, and is as in DisjointSets.

    /// Unites each query, which is a row, with those within the radius. Other processes may do some of that
    /// in theirs.
    void connect(const Asking& asking, double radius, std::span<int64_t> parents);
    /// Afterwards every process has the same sets.
    virtual void share_sets(std::span<int64_t> /*parents*/) {}

protected:
    /// Runs work that may fail on some processes only.
    virtual void agree(const std::function<void()>& work) const { work(); }
    /// Throws InputError unless every process would give the same description.
    virtual void check_same(const std::function<std::string()>& /*describe*/) const {}
    /// The number of an own row in the whole index.
    [[nodiscard]] virtual int64_t number_of(int64_t own_row) const { return own_row; }
    /// Rows go by their numbers in the whole index. Lists on the device are for `is_alone()`.
    virtual void answer(const Task& task, const SearchOptions& options, Statistics& statistics);
    [[nodiscard]] virtual bool is_alone() const { return true; }

    [[nodiscard]] OwnRows& own() { return own_; }
    [[nodiscard]] const OwnRows& own() const { return own_; }

private:
    /// One question's checked arguments.
    class Call;

    void check_output(const Output& output, int64_t queries) const;
    void find_nearest(Call& call, int64_t k, const Output& output);
    [[nodiscard]] Collector collector(Aim aim, const std::vector<double>& radii) const;
    void subtract_own_rows(const Call& call, const Collector& collector) const;

    OwnRows own_;
    /// What the machine had free, which bounds an answer that is not in the caller's memory.
    int64_t free_bytes_;
    /// They copy a device's lists into the caller's arrays.
    LazyWorker writers_;
};

/// Replaces each parent by the lowest row of its set, or by −1 where the set has fewer than `min_size` rows.
void label_components(std::span<int64_t> parents, int64_t min_size);

/// `train` decides the device, if it lies on one. Throws InputError.
SiteOptions site_options(const IndexOptions& options, const Rows& train);

}  // namespace knn
