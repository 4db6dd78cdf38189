#include "storage/export/table_output.hpp"

#include "core/encoding.hpp"
#include "core/error.hpp"

namespace knn {

std::optional<TableFormat> table_format_of(const std::string& path) {
    const std::string extension = extension_of(path);
    if (extension == ".csv") return TableFormat::csv;
    return extension == ".parquet" ? std::optional(TableFormat::parquet) : std::nullopt;
}

void check_table_format(TableFormat format) {
    if (format == TableFormat::csv || KNN_HAVE_ARROW) return;
    throw InputError(
        "this build lacks Arrow, and cannot write Parquet. Write CSV; or install libparquet with conda, "
        "arrow+parquet with Spack or pyarrow with pip, and build again as docs/install.md says.");
}

std::string TableLayout::piece_of(const std::vector<Cells>& cells) const {
    return format == TableFormat::csv ? csv_lines(columns, cells) : encode(cells);
}

void write_table(const TableLayout& layout, const Pieces& pieces, double lines,
                 const Destination& destination, const std::function<void()>& check) {
    if (!destination.writes()) return destination.help(pieces);
    check_table_format(layout.format);
    const bool is_csv = layout.format == TableFormat::csv;
    // The size is not known beforehand, so only what cannot fit is refused.
    const auto file =
        is_csv ? destination.open(".csv", 2 * lines * static_cast<double>(layout.columns.size() - 1))
               : destination.open(".parquet", 0);
    if (is_csv) write_csv(*file, layout.columns, pieces, destination);
#if KNN_HAVE_ARROW
    if (!is_csv) write_parquet(*file, layout.columns, pieces, destination);
#endif
    check();
    file->commit();
}

}  // namespace knn
