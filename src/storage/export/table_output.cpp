#include "storage/export/table_output.hpp"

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

std::unique_ptr<TableOutput> open_table(TableFormat format, const Destination& destination,
                                        std::vector<OutputColumn> columns, double lines) {
    check_table_format(format);
    // The size is not known beforehand, so only what cannot fit is refused.
#if KNN_HAVE_ARROW
    if (format == TableFormat::parquet)
        return open_parquet(destination.open(".parquet", 0), std::move(columns), destination.version);
#endif
    const double least_bytes = 2 * lines * static_cast<double>(columns.size() - 1);
    return open_csv(destination.open(".csv", least_bytes), std::move(columns));
}

}  // namespace knn
