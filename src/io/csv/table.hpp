#pragma once

// Goes through all of a file's rows. Nothing here touches a file. Bad input throws InputError, naming the
// line.

#include <functional>
#include <span>

#include "io/csv/blocks.hpp"
#include "io/csv/layout.hpp"
#include "io/csv/text.hpp"
#include "io/label_source.hpp"

namespace knn::csv {

class Table {
public:
    Table(std::string bytes, const HeaderRule& rule, std::string path);

    [[nodiscard]] const Layout& layout() const { return layout_; }
    [[nodiscard]] const std::vector<std::string>& warnings() const { return layout_.warnings; }

    /// Keeps only the chosen columns, in the order chosen.
    void narrow(const ColumnChoice& choice);

    /// Checks that the columns hold numbers throughout, and cuts the rows into blocks of about `block_bytes`.
    Blocks index(int64_t block_bytes);

    /// The narrowest kind that holds every cell of the columns.
    ValueKind kind();

    /// Checks the shape of each row, and then shows it.
    void for_each_row(const std::function<void(const Record&)>& visit);

private:
    [[noreturn]] void refuse(const Record& record, const std::string& problem) const;
    [[noreturn]] void refuse_cell(const Record& record, size_t column) const;
    void check_shape(const Record& record) const;

    std::string path_;
    Text text_;
    Layout layout_;
};

/// Shows the rows of a block to `visit`, without the checks that index() has made.
void for_each_block_row(std::string bytes, const Blocks& blocks,
                        const std::function<void(const Record&)>& visit);

/// Of a cell of ValueKind::integer or ValueKind::unsigned_integer.
int64_t integer_of(const Cell& cell);

}  // namespace knn::csv
