// The part of storage.hpp that follows a virtual dataset to its sources.

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "core/error.hpp"
#include "storage/file/file.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/storage.hpp"
#include "storage/shard/blank_rows.hpp"

namespace knn::hdf5 {
namespace {

constexpr int max_depth = 16;

/// A mapping stores "%" as "%%".
std::string unescape(std::string name) {
    for (size_t at = 0; (at = name.find("%%", at)) != std::string::npos; ++at) name.erase(at, 1);
    return name;
}

/// The file that HDF5 will open for a source, by its own order of search. Empty if there is none.
std::string resolve(std::string name, const std::string& parent, const std::string& prefix) {
    if (name == ".") return parent;
    if (name.starts_with('/')) {
        if (is_file(name)) return name;
        name.erase(0, name.rfind('/') + 1);
    }
    std::vector<std::string> folders;
    if (const char* variable = std::getenv("HDF5_VDS_PREFIX")) {
        std::istringstream list(variable);
        for (std::string folder; std::getline(list, folder, ':');) folders.push_back(folder);
    }
    std::error_code ignored;
    folders.insert(folders.end(),
                   {prefix, folder_of(parent), ".", folder_of(std::filesystem::canonical(parent, ignored))});
    for (const std::string& folder : folders) {
        const std::string path = fmt::format("{}/{}", folder, name);
        if (!folder.empty() && is_file(path)) return absolute_path(path);
    }
    return "";
}

bool is_unlimited(hid_t selection, const Checker& check) {
    if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(selection) <= 0) {
        return false;
    }
    std::array<hsize_t, H5S_MAX_RANK> count{};
    std::array<hsize_t, H5S_MAX_RANK> block{};
    check(H5Sget_regular_hyperslab(selection, nullptr, nullptr, count.data(), block.data()));
    return std::ranges::count(count, H5S_UNLIMITED) + std::ranges::count(block, H5S_UNLIMITED) > 0;
}

/// Of a selection that is not empty.
Box bounds_of(hid_t selection, const Checker& check) {
    Box box = extent_of(selection, check);
    if (H5Sget_select_type(selection) == H5S_SEL_ALL) return box;
    std::array<hsize_t, H5S_MAX_RANK> first{};
    std::array<hsize_t, H5S_MAX_RANK> last{};
    check(H5Sget_select_bounds(selection, first.data(), last.data()));
    for (size_t axis = 0; axis < box.size(); ++axis) {
        box[axis] = {static_cast<int64_t>(first[axis]), static_cast<int64_t>(last[axis] + 1)};
    }
    return box;
}

void select_box(hid_t space, H5S_seloper_t operation, const Box& box, const Checker& check) {
    std::vector<hsize_t> start;
    std::vector<hsize_t> count;
    for (const RowRange axis : box) {
        start.push_back(axis.begin);
        count.push_back(axis.size());
    }
    check(H5Sselect_hyperslab(space, operation, start.data(), nullptr, count.data(), nullptr));
}

/// The union of the mappings, which may overlap.
class Coverage {
public:
    explicit Coverage(const Need& need) : need_(need) {}

    void add(hid_t selection, const Box& bounds, bool whole_bounds) {
        complete_ = complete_ || (whole_bounds && contains(bounds, need_.box));
        if (complete_) return;
        if (covered_.valid()) {
            need_.check(H5Smodify_select(covered_.id(), H5S_SELECT_OR, selection));
        } else {
            covered_ = need_.check.own(H5Scopy(selection));
        }
    }

    [[nodiscard]] uint64_t missing_values() {
        if (complete_) return 0;
        if (!covered_.valid()) return volume(need_.box);
        select_box(covered_.id(), H5S_SELECT_AND, need_.box, need_.check);
        return volume(need_.box) - need_.check(H5Sget_select_npoints(covered_.id()));
    }

private:
    const Need& need_;
    Handle covered_;
    bool complete_ = false;
};

struct Mapping {
    std::string file;
    std::string dataset;
    Handle source_selection;
    Box target;  ///< its bounds in the virtual dataset
    uint64_t values;
};

/// HDF5 passes on a source's stored values, and none of what its attributes say of them.
void adopt_meaning(const Need& source, const Outline& outline, StoredArray& array) {
    StoredArray own{.name = source.name, .fields = {{"", outline.number.value().scalar}}};
    read_packing(source.dataset, own);
    const Packing& packing = own.fields.front().packing;
    if ((packing.scaled || packing.as_unsigned) && packing != array.fields.front().packing) {
        throw InputError(
            fmt::format("{} is packed, with attributes that the virtual dataset does not share. Name its "
                        "sources directly, with a quoted glob.",
                        source.check.subject()));
    }
    const Missing& added = own.fields.front().missing;
    Missing& all = array.fields.front().missing;
    for (const double mark : added.marks) {
        if (std::ranges::count(all.marks, mark) == 0) all.marks.push_back(mark);
    }
    all.least = std::max(all.least, added.least);
    all.most = std::min(all.most, added.most);
}

/// A source that gives whole rows is a shard in all but name, and its writer may have died like any other.
void check_for_blank_rows(const Need& source, const Outline& outline, const ReadOptions& options,
                          StoredArray& array) {
    const size_t axis = array.transposed ? 1 : 0;
    const Handle creation = source.check.own(H5Dget_create_plist(source.dataset));
    if (outline.rank != 2 || source.box[1 - axis].size() != array.across || !array.omission.empty() ||
        H5Pget_layout(creation.id()) == H5D_VIRTUAL)
        return;
    const StoredArray own = open_array(source.dataset, source.name, {}, array.transposed != outline.is_matlab,
                                       {.allow_unwritten = true, .missing_is_nan = options.missing_is_nan});
    if (const std::string blank = find_blank_rows({&own, 1}, open_reader, source.box[axis]); !blank.empty())
        array.omission = fmt::format("{} {}", source.check.subject(), blank);
}

void check_source(const Need& need, const Mapping& mapping, const std::string& path,
                  const ReadOptions& options, StoredArray& array, Chunking& chunking) {
    const Handle file = open_file(path);
    const Handle dataset = open_dataset(file.id(), mapping.dataset);
    if (!dataset.valid()) {
        throw InputError(
            fmt::format("{} has a missing virtual source: {} has no dataset {}. Put it back, or map another.",
                        need.check.subject(), path, mapping.dataset));
    }
    const Checker check(
        fmt::format("{}:{} (a virtual source of {})", path, mapping.dataset, array.name.text()));
    const Box extent = dataset_extent(dataset.id(), check);
    const bool takes_all = H5Sget_select_type(mapping.source_selection.id()) == H5S_SEL_ALL;
    const Box box = takes_all ? extent : bounds_of(mapping.source_selection.id(), check);
    if (takes_all ? volume(extent) != mapping.values : !contains(extent, box)) {
        throw InputError(fmt::format(
            "{} does not have the shape that was mapped: it is truncated or was replaced. Make the virtual "
            "dataset again.",
            check.subject()));
    }
    const bool whole_box =
        need.whole_box && contains(need.box, mapping.target) && volume(box) == mapping.values;
    const RowRange own = array.transposed ? mapping.target.back() : mapping.target.front();
    const RowRange serves = need.depth == 0 ? own : need.serves;
    const Need source{{path, mapping.dataset}, dataset.id(), check, box, whole_box, serves, need.depth + 1};
    check_storage(source, options, array, chunking);
    const Outline outline = outline_of(dataset.id(), check);
    if (array.fields.empty() || array.has_records() || !outline.number) return;
    adopt_meaning(source, outline, array);
    check_for_blank_rows(source, outline, options, array);
}

}  // namespace

void check_virtual(const Need& need, hid_t creation, const std::string& path, const ReadOptions& options,
                   StoredArray& array, Chunking& chunking) {
    const Checker& check = need.check;
    if (need.depth == max_depth) {
        throw InputError(
            fmt::format("The virtual dataset {} leads back to itself, or through more than {} "
                        "others. Name its sources directly.",
                        array.name.text(), max_depth));
    }
    const Handle access = check.own(H5Dget_access_plist(need.dataset));
    const std::string prefix = fetch_name(
        [&](char* out, size_t size) { return H5Pget_virtual_prefix(access.id(), out, size); }, check);

    size_t mappings = 0;
    check(H5Pget_virtual_count(creation, &mappings));
    Coverage coverage(need);
    for (size_t i = 0; i < mappings; ++i) {
        const Handle target = check.own(H5Pget_virtual_vspace(creation, i));
        if (is_unlimited(target.id(), check)) {
            throw InputError(
                fmt::format("{} is a virtual dataset with an unlimited mapping, whose rows depend on which "
                            "sources happen "
                            "to exist. Name its sources directly, with a quoted glob.",
                            check.subject()));
        }
        const auto values = static_cast<uint64_t>(check(H5Sget_select_npoints(target.id())));
        if (values == 0) continue;
        const Box bounds = bounds_of(target.id(), check);
        if (!overlap(bounds, need.box)) continue;
        coverage.add(target.id(), bounds, volume(bounds) == values);

        const auto name_from = [&](auto* call) {
            return unescape(
                fetch_name([&](char* out, size_t size) { return call(creation, i, out, size); }, check));
        };
        const Mapping mapping{name_from(H5Pget_virtual_filename), name_from(H5Pget_virtual_dsetname),
                              check.own(H5Pget_virtual_srcspace(creation, i)), bounds, values};
        const std::string source = resolve(mapping.file, path, prefix);
        if (source.empty()) {
            throw InputError(
                fmt::format("{} has a missing virtual source: the file {}. Put it back, or set "
                            "HDF5_VDS_PREFIX to its folder.",
                            check.subject(), mapping.file));
        }
        check_source(need, mapping, source, options, array, chunking);
    }

    const uint64_t missing = coverage.missing_values();
    if (missing == 0) return;
    report_unwritten(need,
                     fmt::format("{}unwritten: {} of its values are mapped to no virtual source",
                                 missing == volume(need.box) ? "" : "partly ", missing),
                     options, array);
}

}  // namespace knn::hdf5
