#include "storage/input/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "storage/file/file.hpp"
#include "storage/input/formats.hpp"
#include "storage/input/listing.hpp"
#include "storage/input/numbering.hpp"
#include "storage/shard/blank_rows.hpp"
#include "storage/shard/box.hpp"

namespace knn {
namespace {

/// Keeps every byte count of a table, even in float64, within 63 bits.
constexpr int64_t max_elements = std::numeric_limits<int64_t>::max() / 16;

InputError no_columns(const Shard& shard) {
    return InputError(fmt::format("{} has zero columns. Give each point at least one.", shard.name.text()));
}

/// One way by which a shard comes to a stored dataset.
struct Reach {
    const Shard* shard;
    const Origin* origin;
    /// As this process sees it. The stamp's inode may be another node's, and need not be unique.
    FileId file;

    [[nodiscard]] auto dataset() const { return std::tie(file, origin->object); }
};

/// True only where it is certain: two strided selections may interleave.
bool repeats(Reach a, Reach b) {
    const Origin& x = *a.origin;
    const Origin& y = *b.origin;
    // A virtual dataset that repeats a column repeats no point.
    if (a.shard == b.shard && overlap(x.serves, y.serves)) return false;
    return (x.whole_box && y.whole_box && overlap(x.box, y.box)) || (x.whole_box && contains(x.box, y.box)) ||
           (y.whole_box && contains(y.box, x.box));
}

InputError reached_twice(Reach a, Reach b) {
    if (a.shard == b.shard) {
        return InputError(
            fmt::format("The virtual dataset {} reaches the same rows of {} twice. Map them once.",
                        a.shard->name.text(), a.origin->path));
    }
    if (b.shard < a.shard) std::swap(a, b);
    const bool is_virtual = a.shard->layout == "virtual" || b.shard->layout == "virtual";
    return InputError(fmt::format(
        "A dataset of {} is reached twice{}: as {} and as {}. Leave one of them out.", a.origin->path,
        is_virtual ? ", through a virtual dataset" : "", a.shard->name.text(), b.shard->name.text()));
}

std::vector<Reach> reaches_of(const std::vector<Shard>& shards) {
    std::map<std::string_view, std::optional<FileId>> files;
    std::vector<Reach> reaches;
    for (const Shard& shard : shards) {
        for (const StoredArray& array : shard.arrays) {
            for (const Origin& origin : array.origins) {
                if (origin.object.empty() || origin.box.empty()) continue;
                const auto [file, is_new] = files.try_emplace(origin.path);
                if (is_new) file->second = id_of(origin.path);
                if (file->second) reaches.push_back({&shard, &origin, *file->second});
            }
        }
    }
    return reaches;
}

/// A missing group is a mistyped name, unless some shard has the dataset.
void check_missing_groups(const std::vector<Shard>& shards) {
    std::map<std::string_view, bool> present;  // whether it is a group
    for (const Shard& shard : shards) {
        if (!shard.lacks_group) present[shard.name.dataset] |= shard.is_group;
    }
    for (const Shard& shard : shards) {
        if (!shard.lacks_group) continue;
        const auto found = present.find(shard.name.dataset);
        if (found == present.end() || (shard.is_group && !found->second))
            throw no_such_dataset(shard.name, candidates_of(shard.name.path));
    }
}

/// Shards that are saved alike give the same warnings, so one speaks for all.
void add_shard_warnings(const std::vector<Shard>& shards, std::vector<std::string>& warnings) {
    const auto has_warnings = [](const Shard& shard) { return !shard.warnings.empty(); };
    const auto first = std::ranges::find_if(shards, has_warnings);
    if (first == shards.end()) return;
    warnings.insert(warnings.end(), first->warnings.begin(), first->warnings.end());
    if (const auto more = std::count_if(first + 1, shards.end(), has_warnings); more > 0) {
        warnings.push_back(fmt::format(
            "{} more of the shards have such warnings; `knn_mpi inspect` shows a shard's own.", more));
    }
}

/// Zero is the one mark of missing data that writers also use as data, and that unwritten parts are read as.
/// No option makes a number of any other.
void allow_zero(Shard& shard) {
    for (StoredArray& array : shard.arrays) {
        for (Field& field : array.fields) {
            if (std::erase(field.missing.marks, 0.0) == 0) continue;
            shard.warnings.push_back(
                fmt::format("{} marks missing data with 0, which --allow-unwritten reads as a number.",
                            array.name.text()));
        }
    }
}

void decide_missing(Shard& shard, bool is_nan) {
    for (StoredArray& array : shard.arrays) {
        array.on_missing = is_nan ? OnMissing::give_nan : OnMissing::refuse_point;
        for (const Run& run : array.runs) {
            if (is_nan && (array.has_nulls || array.may_be_missing(run)))
                shard.type = common_type(shard.type, ElementType::float32);
        }
    }
}

/// Empty if none is.
std::string absent_file(const Catalogue& catalogue, std::span<const std::string> arguments) {
    std::map<std::string, NumberedFile> by_path;
    for (const Shard& shard : catalogue.shards()) {
        NumberedFile& file =
            by_path.try_emplace(shard.name.path, NumberedFile{shard.name.path}).first->second;
        file.declared_files = std::max(file.declared_files, shard.declared_files);
    }
    for (const ShardName& name : listed_names(arguments)) {
        if (const auto file = by_path.find(name.path); file != by_path.end()) file->second.is_listed = true;
    }
    std::vector<NumberedFile> files;
    for (auto& entry : by_path) files.push_back(std::move(entry.second));
    const std::string found =
        find_absent_file(files, [](const std::string& path) { return stamp_of(path).has_value(); });
    if (found.empty()) return "";
    return found +
           ". Give all the files. If only these are meant, write their names or their glob into a text file, "
           "and give that as @LIST.";
}

std::string with_remedy(const std::string& omission) {
    return omission + ". Write the rest, or pass --allow-unwritten to search it as it is.";
}

/// The shard that sets the width. Empty shards are often saved with a careless shape and type.
const Shard& leading_shard(const std::vector<Shard>& shards) {
    auto leader = std::ranges::find_if(shards, [](const Shard& shard) { return shard.rows > 0; });
    if (leader == shards.end()) leader = std::ranges::max_element(shards, {}, &Shard::columns);
    if (leader->columns == 0) throw no_columns(*leader);
    return *leader;
}

}  // namespace

Shard probe_shard(const ShardName& name, const ReadOptions& options) {
    const Format& format = format_of(name.path);
    Shard shard = format.probe(name, options);
    shard.format = &format - all_formats().data();
    if (shard.one_dimensional && shard.rows > 0) {
        throw InputError(
            fmt::format("{} is 1-D, which could be one point or one column. Reshape it to 2-D; or, for "
                        "columns of a group or table, name that and give --columns.",
                        name.text()));
    }
    if (shard.columns == 0 && shard.rows > 0) throw no_columns(shard);
    if (shard.columns > max_columns) {
        throw InputError(fmt::format(
            "{} has {} columns, and the limit is {}. Store one point a row, or pass --transposed.",
            name.text(), shard.columns, max_columns));
    }
    if (options.allow_unwritten) allow_zero(shard);
    decide_missing(shard, options.missing_is_nan);
    const bool is_sparse = !shard.arrays.empty() && !shard.arrays.front().parts.empty();
    if (!format.may_be_preallocated || is_sparse) return shard;
    if (const std::string blank = find_blank_rows(shard.arrays, format.open_reader, {0, shard.rows});
        !blank.empty())
        shard.omission = name.text() + ' ' + blank;
    return shard;
}

Catalogue::Catalogue(std::vector<Shard> shards, ReadOptions options)
    : shards_(std::move(shards)), options_(std::move(options)), first_rows_{0} {
    if (shards_.empty()) throw InputError("No source was given. Name at least one file.");
    check_missing_groups(shards_);
    add_shard_warnings(shards_, warnings_);
    const Shard& leader = leading_shard(shards_);
    columns_ = leader.columns;
    type_ = leader.type;
    for (const Shard& shard : shards_) {
        if (shard.rows > 0 && shard.columns != columns_) {
            throw InputError(fmt::format("{} has {} columns, but {} has {}. Give shards of one width.",
                                         shard.name.text(), shard.columns, leader.name.text(), columns_));
        }
        if (shard.rows > max_elements / columns_ - rows()) {
            throw InputError(
                fmt::format("{} claims {} rows, which is more than can be addressed. Check the file.",
                            shard.name.text(), shard.rows));
        }
        if (shard.rows > 0) type_ = common_type(type_, shard.type);
        first_rows_.push_back(rows() + shard.rows);
    }
}

size_t Catalogue::shard_of(int64_t row) const {
    return std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
}

std::vector<std::string> Catalogue::files() const {
    std::set<std::string> paths;
    for (const Shard& shard : shards_) {
        for (std::string& path : shard.files()) paths.insert(std::move(path));
    }
    return {paths.begin(), paths.end()};
}

void check_distinct(const Catalogue& catalogue) {
    std::vector<Reach> reaches = reaches_of(catalogue.shards());
    std::ranges::stable_sort(reaches, [](Reach a, Reach b) {
        if (a.dataset() != b.dataset()) return a.dataset() < b.dataset();
        return a.origin->box.front().begin < b.origin->box.front().begin;
    });
    for (auto a = reaches.begin(); a != reaches.end(); ++a) {
        for (auto b = a + 1; b != reaches.end() && b->dataset() == a->dataset(); ++b) {
            if (b->origin->box.front().begin >= a->origin->box.front().end) break;
            if (repeats(*a, *b)) throw reached_twice(*a, *b);
        }
    }
}

std::vector<std::string> find_omissions(const Catalogue& catalogue, std::span<const std::string> arguments) {
    std::vector<std::string> messages;
    if (std::string absent = absent_file(catalogue, arguments); !absent.empty())
        messages.push_back(std::move(absent));
    for (const Shard& shard : catalogue.shards()) {
        if (!shard.omission.empty()) messages.push_back(with_remedy(shard.omission));
    }
    return messages;
}

std::vector<std::string> check_complete(const Catalogue& catalogue, std::span<const std::string> arguments) {
    if (const std::string absent = absent_file(catalogue, arguments); !absent.empty())
        throw InputError(absent);
    const std::vector<Shard>& shards = catalogue.shards();
    const auto has_omission = [](const Shard& shard) { return !shard.omission.empty(); };
    const auto first = std::ranges::find_if(shards, has_omission);
    if (first == shards.end()) return {};
    const auto count = std::ranges::count_if(shards, has_omission);
    const std::string cause =
        first->omission + (count == 1 ? "" : fmt::format(" (one of {} shards that seem incomplete)", count));
    if (!catalogue.options().allow_unwritten) throw InputError(with_remedy(cause));
    return {cause + ". With --allow-unwritten, it is searched as it is."};
}

Catalogue open_catalogue(std::span<const ShardName> names, const ReadOptions& options) {
    std::vector<Shard> shards;
    shards.reserve(names.size());
    for (const ShardName& name : names) shards.push_back(probe_shard(name, options));
    Catalogue catalogue(std::move(shards), options);
    check_distinct(catalogue);
    check_columns(catalogue, catalogue);
    return catalogue;
}

}  // namespace knn
