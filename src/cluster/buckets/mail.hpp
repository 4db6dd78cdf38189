#pragma once

// How rows, queries and answers reach the bucket or the page where they are wanted: on another rank, or at a
// later time, when they may have had to wait in a file.

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <unordered_map>

#include "cluster/comm/group.hpp"
#include "core/spill_file.hpp"

namespace knn {

/// Whole letters, of a kind that only their writer and their reader know.
using Parcel = std::vector<std::byte>;

/// As Group::agree().
using Agree = std::function<void(const std::function<void()>&)>;

/// What all the mail of a rank shares.
struct Depot {
    Group group;
    Agree agree;
    /// For what is being sorted, or is on its way between ranks. The same on every rank.
    int64_t work_bytes = 0;
    /// Where parcels wait, once `free_bytes` are used up.
    std::string folder;
    std::atomic<int64_t> free_bytes = 0;
    std::atomic<int64_t> spilled_bytes = 0;
};

/// Bins of parcels. Each rank owns so many consecutive ones, and may put parcels into any. They come out in
/// no particular order. Any threads may call it at once, except to deliver.
class Mail {
public:
    Mail(Depot& depot, int64_t bins_a_rank);
    ~Mail();
    Mail(const Mail&) = delete;
    Mail& operator=(const Mail&) = delete;

    [[nodiscard]] int64_t own_bin(int64_t index) const { return depot_.group.rank() * bins_a_rank_ + index; }
    /// A parcel should not grow much beyond this.
    [[nodiscard]] int64_t parcel_bytes() const;

    /// All that has been put into this rank's bins.
    [[nodiscard]] int64_t own_bytes() const { return own_bytes_; }

    void put(int64_t bin, Parcel parcel);
    /// Collective. Afterwards every parcel is on the rank that owns its bin.
    void deliver();
    /// Empty once the bin is.
    Parcel take(int64_t bin);
    /// Leaves them in the bin.
    void show(int64_t bin, const std::function<void(const Parcel&)>& use);

private:
    /// A parcel in the file. Each ends with the link to the one before it in its bin, so that the memory does
    /// not grow with their number.
    struct Link {
        int64_t offset = 0;
        int64_t bytes = 0;
    };

    struct Bin {
        std::vector<Parcel> held;
        Link spilled;
    };

    /// Reads that parcel, and moves the link on.
    Parcel follow(Link& link);
    /// Takes about so many bytes of that rank's parcels, and appends each after its Link, whose offset is its
    /// bin.
    void pack(int rank, int64_t bytes, Parcel& out);

    Depot& depot_;
    int64_t bins_a_rank_;
    int64_t own_bytes_ = 0;
    std::mutex mutex_;
    /// Only those that are not empty.
    std::map<int64_t, Bin> bins_;
    SpillFile file_;
    /// What comes next in the file.
    Parcel unwritten_;
};

/// Makes parcels of one thread's letters.
class Sorter {
public:
    /// It holds about so many bytes at most.
    Sorter(Mail& mail, int64_t bytes)
        : mail_(mail), parcel_bytes_(mail.parcel_bytes()), most_bytes_(bytes / 2) {}

    /// Room for a letter, until the next call. If all are multiples of 16 bytes, so is its alignment.
    std::byte* letter(int64_t bin, int64_t bytes);
    /// Must follow the last letter.
    void flush();

private:
    Mail& mail_;
    int64_t parcel_bytes_;
    int64_t most_bytes_;
    int64_t bytes_ = 0;
    std::unordered_map<int64_t, Parcel> parcels_;
};

}  // namespace knn
