#pragma once

// Tables for people and their tools, as CSV or Parquet.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/export/destination.hpp"
#include "storage/shard/label_shard.hpp"

namespace knn {

enum class TableFormat { csv, parquet };

/// By the extension. Empty for any other file.
std::optional<TableFormat> table_format_of(const std::string& path);
/// Throws InputError if this build cannot write it.
void check_table_format(TableFormat format);

struct OutputColumn {
    std::string name;
    ValueKind kind = ValueKind::integer;
};

/// One column of some lines.
struct Cells : LabelValues {
    /// Empty if none is. Such a cell has a value too, which means nothing.
    std::vector<bool> is_absent;

    [[nodiscard]] size_t size() const { return integers.size() + reals.size() + texts.size(); }
    [[nodiscard]] bool lacks(size_t line) const { return !is_absent.empty() && is_absent[line]; }
};

/// The file appears at commit().
class TableOutput {
public:
    virtual ~TableOutput() = default;

    /// Adds lines. Text is UTF-8.
    virtual void append(std::span<const Cells> columns) = 0;
    virtual void commit() = 0;
};

/// `lines` is about how many there will be.
std::unique_ptr<TableOutput> open_table(TableFormat format, const Destination& destination,
                                        std::vector<OutputColumn> columns, double lines);

// For open_table().
std::unique_ptr<TableOutput> open_csv(std::unique_ptr<PartialFile> file, std::vector<OutputColumn> columns);
std::unique_ptr<TableOutput> open_parquet(std::unique_ptr<PartialFile> file,
                                          std::vector<OutputColumn> columns, const std::string& version);

}  // namespace knn
