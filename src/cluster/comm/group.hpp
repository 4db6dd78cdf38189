#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "cluster/comm/transport.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {

/// What Group::agree() throws: every rank of the group holds the same one, so one rank prints it and all
/// exit. Any other exception may be known to one rank alone.
class AgreedError : public Error {
public:
    using Error::Error;
};

/// The exception being handled, as it is shown to the user. Call it inside a catch block.
Error current_error();

/// Ranks that work together. Copies are cheap and name the same ranks.
///
/// Everything from node() on is collective: all ranks call it, in the same order, on a thread that may use
/// the transport.
class Group {
public:
    /// This process alone. It needs no transport, and works on any thread.
    static Group solo() { return {}; }

    Group() = default;
    explicit Group(std::shared_ptr<Transport> transport);

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }
    [[nodiscard]] bool is_root() const { return rank_ == 0; }
    [[nodiscard]] bool uses_mpi() const { return transport_ != nullptr; }

    /// What this rank has received from the others so far, in anything but reductions.
    [[nodiscard]] int64_t received_bytes() const { return received_bytes_ ? *received_bytes_ : 0; }

    /// The same ranks, with no message longer than `bytes`. All of them must choose the same bound.
    [[nodiscard]] Group with_piece_bytes(int64_t bytes) const;

    /// The ranks that share this one's node, in the same order.
    [[nodiscard]] Group node() const;

    void barrier() const;

    /// Runs `work`, which must not itself be collective. If it threw on any rank, every rank throws an
    /// AgreedError with the message and exit code of the lowest such rank.
    void agree(const std::function<void()>& work) const;

    /// From rank 0. `bytes` has the same size everywhere; `text` need not, and may hold any bytes.
    void broadcast(std::span<std::byte> bytes) const { broadcast_from(0, bytes); }
    [[nodiscard]] std::string broadcast(std::string text) const { return broadcast_from(0, std::move(text)); }

    /// Every rank's text, in rank order. gather() returns nothing except on rank 0.
    [[nodiscard]] std::vector<std::string> gather(const std::string& text) const;
    [[nodiscard]] std::vector<std::string> all_gather(const std::string& text) const;

    /// Every rank's value, in rank order.
    template <class Value>
    requires std::is_trivially_copyable_v<Value>
    [[nodiscard]] std::vector<Value> all_gather_values(const Value& value) const {
        std::vector<Value> values(size_, value);
        all_gather_in_place(reinterpret_cast<std::byte*>(values.data()),
                            packed(std::vector<int64_t>(size_, sizeof(Value))));
        return values;
    }

    /// Every rank's values, one rank's after another.
    template <class Value>
    requires std::is_trivially_copyable_v<Value>
    [[nodiscard]] std::vector<Value> all_gather_joined(std::span<const Value> own) const {
        const std::vector<Extent> parts = packed(all_gather_values<int64_t>(std::ssize(std::as_bytes(own))));
        std::vector<Value> all;
        agree([&] { all.resize((parts.back().offset + parts.back().bytes) / sizeof(Value)); });
        std::ranges::copy(own, all.begin() + parts[rank_].offset / int64_t{sizeof(Value)});
        all_gather_in_place(reinterpret_cast<std::byte*>(all.data()), parts);
        return all;
    }

    /// Rank r has filled `parts[r]` of its own buffer, and afterwards every rank has every part.
    /// `parts` is the same everywhere; the parts ascend and leave no gaps.
    void all_gather_in_place(std::byte* buffer, std::span<const Extent> parts) const;

    /// Rank r's `part` lands at `parts[r]` of rank 0's `whole`, which other ranks do not use.
    /// `parts` is as for all_gather_in_place().
    void gather(const std::byte* part, std::byte* whole, std::span<const Extent> parts) const;

    /// `parts[r]` of rank 0's `buffer` lands at the start of rank r's. `parts` is as for
    /// all_gather_in_place().
    void scatter_in_place(std::byte* buffer, std::span<const Extent> parts) const;

    /// `sent[r]` of `source` goes to rank r, and what rank r sends here lands at `received[r]` of `target`.
    /// The two ends of a transfer must give it the same size, which may be any. The buffers do not overlap.
    void all_to_all(const std::byte* source, std::span<const Extent> sent, std::byte* target,
                    std::span<const Extent> received) const;

    /// Element by element, in place, with the result on every rank.
    void reduce(Reduction reduction, std::span<int64_t> values) const;
    void reduce(Reduction reduction, std::span<double> values) const;

    template <class Number>
    requires std::is_same_v<Number, int64_t> || std::is_same_v<Number, double>
    [[nodiscard]] Number reduce(Reduction reduction, Number value) const {
        reduce(reduction, std::span<Number>(&value, 1));
        return value;
    }

    /// Extents of these sizes, one after another from offset 0. Not collective.
    static std::vector<Extent> packed(const std::vector<int64_t>& sizes);

private:
    void broadcast_from(int root, std::span<std::byte> bytes) const;
    [[nodiscard]] std::string broadcast_from(int root, std::string text) const;

    std::shared_ptr<Transport> transport_;
    std::shared_ptr<int64_t> received_bytes_;
    int rank_ = 0;
    int size_ = 1;
    int64_t piece_bytes_ = 256 * mebibyte;
};

}  // namespace knn
