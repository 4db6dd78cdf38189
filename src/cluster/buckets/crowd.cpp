#include "cluster/buckets/crowd.hpp"

#include <cstring>
#include <numeric>

#include "core/buffer.hpp"
#include "core/strided.hpp"

namespace knn {

int64_t Crowd::Kind::letter_bytes() const {
    return bytes_of<int64_t> + row_bytes() + (has_groups ? bytes_of<int32_t> : 0) +
           (has_notes ? bytes_of<double> : 0);
}

Crowd::Crowd(Kind kind, const Table& table, RowRange range, int64_t first_id)
    : kind_(kind), rows_(table.read_as(range, kind.type)), ids_(range.size()) {
    std::iota(ids_.begin(), ids_.end(), first_id);
    if (kind.has_groups)
        groups_.assign(table.groups().begin() + range.begin, table.groups().begin() + range.end);
}

Rows Crowd::described() const {
    return {.data = rows_.data(),
            .rows = size(),
            .columns = kind_.columns,
            .type = type_of(kind_.type),
            .groups = kind_.has_groups ? groups_.data() : nullptr};
}

void Crowd::post(int64_t index, Sorter& sorter, int64_t bin, int64_t id, std::optional<double> note) const {
    Kind theirs = kind_;
    theirs.has_notes = note.has_value();
    std::byte* next = sorter.letter(bin, theirs.letter_bytes());
    const auto write = [&](const void* from, int64_t bytes) {
        std::memcpy(next, from, bytes);
        next += bytes;
    };
    write(&id, sizeof id);
    write(row(index), kind_.row_bytes());
    if (kind_.has_groups) write(&groups_[index], sizeof(int32_t));
    if (note) write(&*note, sizeof(double));
}

int64_t Crowd::first_id(const Parcel& parcel) {
    int64_t id = 0;
    std::memcpy(&id, parcel.data(), sizeof id);
    return id;
}

void Crowd::resize(int64_t size) {
    rows_.resize(size * kind_.row_bytes());
    ids_.resize(size);
    groups_.resize(kind_.has_groups ? size : 0);
    notes_.resize(kind_.has_notes ? size : 0);
}

void Crowd::unpack(const Parcel& parcel, int64_t index) {
    const std::byte* next = parcel.data();
    const auto read = [&](void* to, int64_t bytes) {
        std::memcpy(to, next, bytes);
        next += bytes;
    };
    for (; next != parcel.data() + parcel.size(); ++index) {
        read(&ids_[index], sizeof(int64_t));
        read(&rows_[index * kind_.row_bytes()], kind_.row_bytes());
        if (kind_.has_groups) read(&groups_[index], sizeof(int32_t));
        if (kind_.has_notes) read(&notes_[index], sizeof(double));
    }
}

bool Crowd::take(Mail& mail, int64_t bin, int64_t count) {
    std::vector<Parcel> parcels;
    int64_t taken = 0;
    while (taken < count && !parcels.emplace_back(mail.take(bin)).empty())
        taken += std::ssize(parcels.back()) / kind_.letter_bytes();
    resize(taken);
    for (const Parcel& parcel : parcels) {
        taken -= std::ssize(parcel) / kind_.letter_bytes();
        unpack(parcel, taken);
    }
    return size() > 0;
}

}  // namespace knn
