// Finds a file's datasets, and decides how one is to be read.

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "io/hdf5/chunk_decoder.hpp"
#include "io/hdf5/format.hpp"
#include "io/hdf5/storage.hpp"
#include "io/hdf5/types.hpp"

namespace knn::hdf5 {
namespace {

std::optional<StoredType> type_of(hid_t dataset, const Checker& check) {
    return classify(check.own(H5Dget_type(dataset)).id(), check);
}

bool lacks_group(hid_t file, const std::string& dataset) {
    for (size_t slash = 0; (slash = dataset.find('/', slash)) != std::string::npos; ++slash) {
        if (H5Lexists(file, dataset.substr(0, slash).c_str(), H5P_DEFAULT) == 0) return true;
    }
    return false;
}

InputError cannot_open(hid_t file, const ShardName& name) {
    const std::string reason = last_reason();
    const bool is_linked = H5Lexists(file, name.dataset.c_str(), H5P_DEFAULT) > 0;
    if (!is_linked || Handle(H5Oopen(file, name.dataset.c_str(), H5P_DEFAULT)).valid()) {
        return no_such_dataset(name);
    }
    return InputError(fmt::format("{} is damaged, or is a link whose target is missing ({}). Put it back.",
                                  name.text(), reason));
}

/// Empty if the attribute is absent or holds no numbers.
std::vector<double> numbers_of(hid_t dataset, const char* name, const Checker& check) {
    if (check(H5Aexists(dataset, name)) == 0) return {};
    const Handle attribute = check.own(H5Aopen(dataset, name, H5P_DEFAULT));
    const H5T_class_t kind = H5Tget_class(check.own(H5Aget_type(attribute.id())).id());
    if (kind != H5T_INTEGER && kind != H5T_FLOAT) return {};
    const Handle space = check.own(H5Aget_space(attribute.id()));
    std::vector<double> values(check(H5Sget_simple_extent_npoints(space.id())));
    if (!values.empty()) check(H5Aread(attribute.id(), H5T_NATIVE_DOUBLE, values.data()));
    return values;
}

/// Refuses the conventions under which the stored numbers are not the points that their user sees.
void check_conventions(hid_t dataset, const Checker& check) {
    if (check(H5Aexists(dataset, "MATLAB_class")) > 0) {
        throw InputError(
            fmt::format("{} is a MATLAB array (it has MATLAB_class), which is stored transposed. Write it "
                        "from MATLAB with "
                        "h5create and h5write, passing X' for a matrix X with one point a row.",
                        check.subject()));
    }
    for (const char* name : {"scale_factor", "add_offset", "_Unsigned"}) {
        if (check(H5Aexists(dataset, name)) == 0) continue;
        throw InputError(
            fmt::format("{} holds packed netCDF values (it has {}). Save it unpacked, without the rows that "
                        "hold fill values.",
                        check.subject(), name));
    }
}

std::vector<double> missing_marks(hid_t dataset, ElementType type, const Checker& check) {
    std::vector<double> marks;
    for (const char* name : {"_FillValue", "missing_value"}) {
        for (const double mark : numbers_of(dataset, name, check)) {
            // The search refuses what is not finite in any case.
            if (!std::isfinite(mark)) continue;
            const bool was_rounded =
                type == ElementType::float32 && std::fabs(mark) <= std::numeric_limits<float>::max();
            marks.push_back(was_rounded ? static_cast<float>(mark) : mark);
        }
    }
    return marks;
}

std::string describe_layout(hid_t creation, const Checker& check) {
    const H5D_layout_t layout = check(H5Pget_layout(creation));
    if (layout == H5D_VIRTUAL) return "virtual";
    if (layout == H5D_COMPACT) return "compact";
    if (layout != H5D_CHUNKED) return check(H5Pget_external_count(creation)) > 0 ? "external" : "contiguous";
    const std::vector<int64_t> chunk = storage_chunk_shape(creation, check);
    return fmt::format("chunked {} x {}", chunk.at(0), chunk.at(1));
}

/// For data that is all there, in its memory type.
ReadMethod fastest_method(hid_t creation, const Checker& check) {
    const H5D_layout_t layout = check(H5Pget_layout(creation));
    if (layout == H5D_CONTIGUOUS && check(H5Pget_external_count(creation)) == 0) return ReadMethod::raw;
    if (layout != H5D_CHUNKED) return ReadMethod::library;
    unsigned chunk_options = 0;
    check(H5Pget_chunk_opts(creation, &chunk_options));
    // The one option leaves the storage chunks at the edges unfiltered, without saying so in their masks.
    return chunk_options == 0 && can_decode(filters_of(creation, check)) ? ReadMethod::inflate
                                                                         : ReadMethod::library;
}

class Hdf5Format final : public Format {
public:
    [[nodiscard]] std::vector<Candidate> candidates(const std::string& path) const override {
        const Lock lock;
        const Checker check(path);
        const Handle file = open_file(path);
        std::vector<std::string> names;
        const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* out) -> herr_t {
            static_cast<std::vector<std::string>*>(out)->emplace_back(name);
            return 0;
        };
        check(H5Lvisit(file.id(), H5_INDEX_NAME, H5_ITER_NATIVE, collect, &names));

        std::vector<Candidate> found;
        for (const std::string& name : names) {
            const Handle dataset = open_dataset(file.id(), name);
            if (!dataset.valid()) continue;
            const Box extent = dataset_extent(dataset.id(), check);
            if (extent.size() != 2) continue;
            if (const auto type = type_of(dataset.id(), check)) {
                found.push_back({name, extent[0].size(), extent[1].size(), type->name});
            }
        }
        return found;
    }

    [[nodiscard]] Shard probe(const ShardName& name, const ReadOptions& options) const override {
        const Lock lock;
        const Checker check(name.text());
        const Handle file = open_file(name.path);
        Shard shard{.name = name, .compression = "none"};
        shard.lacks_group = lacks_group(file.id(), name.dataset);
        if (shard.lacks_group) return shard;
        const Handle dataset = open_dataset(file.id(), name.dataset);
        if (!dataset.valid()) throw cannot_open(file.id(), name);

        const Box extent = dataset_extent(dataset.id(), check);
        const std::optional<StoredType> type = type_of(dataset.id(), check);
        if (!type) {
            throw InputError(
                fmt::format("{} is not numeric. Name a dataset of floats, integers or booleans; `knn_mpi "
                            "inspect` lists them.",
                            name.text()));
        }
        if (extent.size() != 2) {
            throw InputError(fmt::format("{} is {}-D. Name a 2-D dataset, with one point a row.", name.text(),
                                         extent.size()));
        }
        check_conventions(dataset.id(), check);

        const Handle creation = check.own(H5Dget_create_plist(dataset.id()));
        shard.rows = extent[0].size();
        shard.columns = extent[1].size();
        shard.type = type->element;
        shard.stored_type = type->name;
        shard.layout = describe_layout(creation.id(), check);
        shard.compression = describe(filters_of(creation.id(), check));
        if (!options.allow_unwritten) shard.missing_marks = missing_marks(dataset.id(), shard.type, check);

        check_storage({dataset.id(), check, extent, true, extent[0], 0}, options, shard);
        if (shard.origins.front().path != name.path) {
            shard.origins.insert(shard.origins.begin(), {name.path, InputFile(name.path).stamp(), extent[0]});
        }
        if (shard.rows == 0) return shard;
        shard.method =
            type->native && !shard.unwritten ? fastest_method(creation.id(), check) : ReadMethod::library;
        if (shard.method == ReadMethod::raw) shard.offset = static_cast<int64_t>(H5Dget_offset(dataset.id()));
        return shard;
    }
};

}  // namespace

const Format& format() {
    static const Hdf5Format instance;
    return instance;
}

}  // namespace knn::hdf5
