#pragma once

// The grammar of SOURCE arguments and of lists. Nothing here touches a file. Bad input throws InputError.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/shard/shard_name.hpp"

namespace knn {

/// Whether something has that path, as it was written.
using Exists = std::function<bool(const std::string&)>;

struct SourceText {
    ShardName name;  ///< the path is as it was written, less the @ of a list
    bool is_list = false;
};

SourceText parse_source(const std::string& source, const Exists& exists);

/// The inverse of ShardName::text(), whose dataset may have colons too.
ShardName parse_stored_name(const std::string& entry, const Exists& exists);

bool has_wildcards(std::string_view path);

/// The lines that are not blank, without the spaces around them.
std::vector<std::string> list_lines(std::string_view text);

/// Refuses paths that differ only in their digits, name the same dataset, and are out of natural order.
void check_order(std::span<const std::string> arguments, const Exists& exists);

}  // namespace knn
