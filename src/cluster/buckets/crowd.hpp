#pragma once

#include "cluster/buckets/mail.hpp"
#include "core/neighbor.hpp"
#include "index/table.hpp"

namespace knn {

/// Rows or queries in memory, with what travels beside each. A letter holds one of them.
class Crowd {
public:
    /// The same on every rank.
    struct Kind {
        int64_t columns = 0;
        ElementType type = ElementType::float32;
        bool has_groups = false;
        bool has_notes = false;

        [[nodiscard]] int64_t row_bytes() const { return columns * element_bytes(type); }
        [[nodiscard]] int64_t letter_bytes() const;
    };

    explicit Crowd(Kind kind) : kind_(kind) {}
    /// These rows of a table, which get consecutive ids.
    Crowd(Kind kind, const Table& table, RowRange range, int64_t first_id);

    [[nodiscard]] int64_t size() const { return std::ssize(ids_); }
    [[nodiscard]] const Kind& kind() const { return kind_; }
    [[nodiscard]] const std::byte* row(int64_t index) const { return &rows_[index * kind_.row_bytes()]; }
    /// A row's number, or whatever says where a query's answer goes.
    [[nodiscard]] int64_t id(int64_t index) const { return ids_[index]; }
    [[nodiscard]] double note(int64_t index) const { return notes_[index]; }
    [[nodiscard]] Rows described() const;

    /// As a letter for a crowd of the same kind, which has notes if this gives one.
    void post(int64_t index, Sorter& sorter, int64_t bin, int64_t id, std::optional<double> note = {}) const;
    /// That of a parcel's first letter.
    [[nodiscard]] static int64_t first_id(const Parcel& parcel);

    void resize(int64_t size);
    /// Its letters become the members from `index` on.
    void unpack(const Parcel& parcel, int64_t index);
    /// Replaces the members by about so many out of the bin. False if it was empty.
    bool take(Mail& mail, int64_t bin, int64_t count);

private:
    Kind kind_;
    std::vector<std::byte> rows_;
    std::vector<int64_t> ids_;
    std::vector<int32_t> groups_;
    std::vector<double> notes_;
};

}  // namespace knn
