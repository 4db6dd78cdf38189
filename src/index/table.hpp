#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "core/row_source.hpp"
#include "scan/device_arrays.hpp"

namespace knn {

/// A caller's arrays as one table, whatever their types and strides, and wherever they lie.
class Table final : public RowSource {
public:
    /// Messages call a row "`noun` 7". `arrays` is null, or the only device on which rows may lie.
    Table(std::string noun, const DeviceArrays* arrays) : noun_(std::move(noun)), arrays_(arrays) {}

    struct Keeping {
        /// If not, the caller's memory is used for as long as the table lives. Rows::read always is.
        bool copies = false;
        /// Beyond this, copies of a device's rows go to the host.
        int64_t most_device_bytes = 0;
        int threads = 1;
    };

    /// Throws InputError, and then changes nothing.
    void append(const Rows& rows, Keeping keeping);

    /// Takes back the last append(), which added `rows`.
    void take_back(int64_t rows);

    [[nodiscard]] int64_t rows() const override { return rows_; }
    [[nodiscard]] int64_t columns() const override { return columns_; }
    [[nodiscard]] ElementType type() const override { return type_; }
    void read(RowRange range, std::byte* out, int threads) const override;
    [[nodiscard]] const std::byte* view() const override;
    [[nodiscard]] int64_t scratch_bytes(int threads) const override;
    [[nodiscard]] std::string locate(int64_t row) const override;

    /// The rows in a type that holds the table's. It starts no thread.
    [[nodiscard]] std::vector<std::byte> read_as(RowRange range, ElementType type) const;

    /// Replaces the words of locate(), unless it is empty.
    void set_locate(std::function<std::string(int64_t)> locate) { locate_ = std::move(locate); }

    /// One for each row, or none.
    [[nodiscard]] std::span<const int32_t> groups() const { return groups_; }

    /// Whether all of it is.
    [[nodiscard]] bool is_in_host_memory() const;
    [[nodiscard]] bool is_on_device() const;
    /// As read(), for a table that is on the device, into that device's memory.
    void read_on_device(RowRange range, std::byte* out) const;

    /// What its copies take.
    [[nodiscard]] int64_t own_bytes(bool on_device) const;

private:
    struct Part {
        int64_t first_row = 0;
        /// Without data, if `read` brings them.
        StridedRows rows;
        bool is_on_device = false;
        decltype(Rows::read) read;
        /// For a copy: its memory, and the rows that this has room for.
        Buffer memory;
        int64_t capacity = 0;
    };

    [[nodiscard]] Part describe(const Rows& rows) const;
    /// Appends a copy, to the last part if that is a copy of the same kind.
    void append_copy(const Part& part, Keeping keeping);
    /// `range` counts within the part. `out` is on the device only if the part is.
    void convert(const Part& part, RowRange range, ElementType type, std::byte* out, bool to_device,
                 int threads) const;
    void read_into(RowRange range, ElementType type, std::byte* out, bool to_device, int threads) const;
    void check_integers(const Part& part, RowRange range, const std::byte* converted,
                        bool is_on_device) const;

    std::string noun_;
    const DeviceArrays* arrays_;
    std::function<std::string(int64_t)> locate_;
    std::vector<Part> parts_;
    std::vector<int32_t> groups_;
    int64_t rows_ = 0;
    int64_t rows_before_append_ = 0;
    int64_t columns_ = 0;
    ElementType type_ = ElementType::float32;
    ElementType type_before_append_ = ElementType::float32;
    mutable std::mutex reading_;
};

}  // namespace knn
