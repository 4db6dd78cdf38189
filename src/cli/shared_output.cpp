#include "cli/shared_output.hpp"

#include <numeric>

#include "cli/commands.hpp"
#include "core/buffer.hpp"
#include "core/encoding.hpp"
#include "core/environment.hpp"

namespace knn {

static auto encoded_members(FileName& name) {
    return std::tie(name.path, name.inode);
}

}  // namespace knn

namespace knn::cli {
namespace {

/// Collective. What `find` returns on rank 0.
template <typename Find>
auto from_root(const Group& group, const Find& find) {
    std::string bytes;
    on_root(group, [&] { bytes = encode(find()); });
    return decode<decltype(find())>(group.broadcast(bytes));
}

bool may_all_write(const Group& group, const std::string& path) {
    const bool share_node = group.node().size() == group.size();
    const std::string folder = from_root(group, [&] { return absolute_path(folder_of(path)); });
    bool may = false;
    group.agree([&] {
        const std::optional<size_t> forced = choice_from_environment("KNN_WRITERS", {"one", "all"});
        may = forced ? forced == 1 : share_node || is_on_parallel_file_system(folder);
    });
    return group.reduce(Reduction::min, int64_t{may ? 1 : 0}) == 1;
}

/// Every rank's values on rank 0, and nothing on the others.
template <typename Value>
class Gathered {
public:
    /// Collective.
    Gathered(const Group& group, std::span<const Value> own)
        : parts_(Group::packed(group.all_gather_values(std::ssize(own) * bytes_of<Value>))) {
        on_root(group, [&] { all_.resize((parts_.back().offset + parts_.back().bytes) / bytes_of<Value>); });
        group.gather(std::as_bytes(own).data(), reinterpret_cast<std::byte*>(all_.data()), parts_);
    }

    [[nodiscard]] std::span<const Value> of(int rank) const {
        return std::span(all_).subspan(parts_[rank].offset / bytes_of<Value>,
                                       parts_[rank].bytes / bytes_of<Value>);
    }

private:
    std::vector<Extent> parts_;
    std::vector<Value> all_;
};

/// Cuts anew, into even shares, the values that the ranks hold one after another.
class Levelling {
public:
    /// Collective. `own` are the places of this rank's values.
    Levelling(const Group& group, RowRange own) : group_(group), held_(group.all_gather_values(own)) {
        whole_ = {held_.front().begin, held_.front().begin};
        for (const RowRange part : held_) whole_.end += part.size();
    }

    /// Whether some rank holds over a quarter more than its share.
    [[nodiscard]] bool pays() const {
        const int64_t even = divide_up(whole_.size(), group_.size());
        return std::ranges::any_of(held_, [&](RowRange part) { return part.size() > even + even / 4; });
    }

    [[nodiscard]] RowRange share(int rank) const { return even_part(whole_, group_.size(), rank); }

    /// Collective. The values of this rank's share.
    template <typename Value>
    [[nodiscard]] std::vector<Value> level(std::span<const Value> own) const {
        const auto common_bytes = [&](int holder, int taker) {
            return std::max<int64_t>(intersection(held_[holder], share(taker)).size(), 0) * bytes_of<Value>;
        };
        std::vector<int64_t> sent;
        std::vector<int64_t> received;
        for (int rank = 0; rank < group_.size(); ++rank) {
            sent.push_back(common_bytes(group_.rank(), rank));
            received.push_back(common_bytes(rank, group_.rank()));
        }
        std::vector<Value> values;
        group_.agree([&] { values.resize(share(group_.rank()).size()); });
        group_.all_to_all(std::as_bytes(own).data(), Group::packed(sent),
                          reinterpret_cast<std::byte*>(values.data()), Group::packed(received));
        return values;
    }

private:
    const Group& group_;
    std::vector<RowRange> held_;
    RowRange whole_;
};

}  // namespace

SharedOutput::SharedOutput(const Group& group, const std::string& path, const ResultHeader& header,
                           SearchOutput* output, bool is_dry_run)
    : group_(group), writers_(may_all_write(group, path) ? group : Group::solo()), output_(output) {
    if (is_dry_run) return;
    if (output != nullptr) arrays_ = &output->writer();
    if (!owners_write()) return;
    const FileName name = from_root(group, [&] { return arrays_->file_name(); });
    const auto starts = from_root(group, [&] { return arrays_->starts(); });
    ResultHeader begun = header;
    begun.entries = from_root(group, [&] { return arrays_->header().entries; });
    try {
        group.agree([&] {
            if (!group.is_root())
                arrays_ = &joined_arrays_.emplace(std::make_shared<WritableFile>(name), begun, starts);
        });
    } catch (const AgreedError&) {
        // Ranks in containers of their own can share a node and no folder.
        writers_ = Group::solo();
        if (!group.is_root()) arrays_ = nullptr;
        joined_arrays_.reset();
        return;
    }
    join_checkpoint();
}

void SharedOutput::as_writers(const std::function<void()>& work) const {
    owners_write() ? work() : on_root(group_, work);
}

void SharedOutput::join_checkpoint() {
    if (!owners_write()) return;
    const FileName name = from_root(
        group_, [&] { return output_->checkpoint() != nullptr ? checkpoint().file_name() : FileName(); });
    group_.agree([&] {
        if (!group_.is_root() && !name.path.empty()) joined_checkpoint_.emplace(name);
    });
}

void SharedOutput::pool() {
    Tally own;
    writers_.agree([&] { own = arrays_->hand_over(); });
    for (const Tally tally : writers_.all_gather_values(own)) {
        if (output_ != nullptr) output_->writer().add(tally);
    }
}

void SharedOutput::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    arrays_->write(queries, lists, threads);
}

void SharedOutput::merge_stored(RowRange queries, std::span<Neighbor> lists) const {
    checkpoint().merge_stored(queries, lists);
}

void SharedOutput::read_limits(RowRange queries, std::span<Neighbor> limits) const {
    checkpoint().read_limits(queries, limits);
}

void SharedOutput::save(CheckpointHeader progress, std::span<const std::byte> own_share) {
    pool();
    std::unique_ptr<CheckpointDraft> draft;
    const FileName name = from_root(writers_, [&] {
        draft = output_->draft(std::move(progress));
        return draft->file().name();
    });
    const int64_t offset =
        from_root(writers_, [&] { return draft->offset(); }) +
        Group::packed(writers_.all_gather_values(std::ssize(own_share)))[writers_.rank()].offset;
    CheckedBytes own;
    writers_.agree([&] {
        if (own_share.empty()) return;
        if (draft) {
            own = write_checked(draft->file(), offset, own_share);
            return;
        }
        const WritableFile file(name);
        own = write_checked(file, offset, own_share);
        file.flush();
    });
    CheckedBytes all;
    for (const CheckedBytes share : writers_.all_gather_values(own)) all.append(share);
    on_root(writers_, [&] { output_->save(*draft, all); });
    join_checkpoint();
}

void SharedOutput::save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) {
    CheckpointHeader progress;
    progress.work.assign(work.begin(), work.end());
    save(std::move(progress), std::as_bytes(first_lists));
}

void SharedOutput::save(const Front& front, std::span<const int64_t> parents) {
    // Whichever rank a row's parent comes from, it is a lower row of the same set.
    const RowRange own = even_part({0, std::ssize(parents)}, writers_.size(), writers_.rank());
    CheckpointHeader progress;
    progress.front = front;
    progress.parents = std::ssize(parents);
    as_writers([&] { save(progress, std::as_bytes(parents.subspan(own.begin, own.size()))); });
}

void SharedOutput::write_numbers(int64_t first, std::span<const int64_t> numbers, int threads) {
    if (writers_.size() == group_.size())
        return group_.agree([&] { arrays_->write_numbers(first, numbers, threads); });
    const std::vector<int64_t> firsts = group_.all_gather_values(first);
    const Gathered all(group_, numbers);
    on_root(group_, [&] {
        for (int rank = 0; rank < group_.size(); ++rank)
            arrays_->write_numbers(firsts[rank], all.of(rank), threads);
    });
}

void SharedOutput::write_entries(int64_t first, std::span<const int64_t> rows,
                                 std::span<const double> distances, int threads) {
    if (writers_.size() == group_.size()) {
        const auto write_own = [&] { arrays_->write_entries(first, rows, distances, threads); };
        if (arrays_->header().goal.aim != Aim::pairs) return group_.agree(write_own);
        // The long lists of a dense region often belong to one rank's queries.
        const Levelling levelling(group_, {first, first + std::ssize(rows)});
        if (!levelling.pays()) return group_.agree(write_own);
        const std::vector<int64_t> even_rows = levelling.level(rows);
        const std::vector<double> even_distances = levelling.level(distances);
        return group_.agree([&] {
            arrays_->write_entries(levelling.share(group_.rank()).begin, even_rows, even_distances, threads);
        });
    }
    const std::vector<int64_t> firsts = group_.all_gather_values(first);
    const Gathered all_rows(group_, rows);
    const Gathered all_distances(group_, distances);
    on_root(group_, [&] {
        for (int rank = 0; rank < group_.size(); ++rank)
            arrays_->write_entries(firsts[rank], all_rows.of(rank), all_distances.of(rank), threads);
    });
}

void SharedOutput::read_numbers(int64_t first, std::span<int64_t> numbers) const {
    arrays_->read_numbers(first, numbers);
}

void SharedOutput::read_parents(std::span<int64_t> parents) const {
    checkpoint().read_parents(0, parents);
}

void SharedOutput::make_room(const Front& front) {
    as_writers([&] {
        const bool is_whole = front.counted == arrays_->header().queries();
        // HDF5 is about to change the file, and rank 0 to read the offsets.
        if (is_whole) pool();
        const auto starts = from_root(writers_, [&] {
            output_->make_room(front);
            return arrays_->starts();
        });
        if (is_whole) arrays_->follow(front.counted_entries, starts);
    });
}

void SharedOutput::commit(const InputDigests& digests, int threads, Skipped skipped) {
    as_writers([&] {
        pool();
        uint64_t own = 0;
        writers_.agree([&] { own = arrays_->read_back(writers_.rank(), writers_.size(), threads); });
        // NFS cannot remove a file that is open.
        joined_checkpoint_.reset();
        const std::vector<uint64_t> sums = writers_.all_gather_values(own);
        on_root(writers_, [&] { output_->commit(digests, skipped, std::reduce(sums.begin(), sums.end())); });
    });
}

}  // namespace knn::cli
