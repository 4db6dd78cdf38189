#include "storage/input/hdf5/netcdf.hpp"

#include <array>
#include <cstddef>

#include "storage/hdf5/attributes.hpp"

namespace knn::hdf5 {
namespace {

/// Invalid if the object is gone.
Handle dereference(hid_t neighbour, hobj_ref_t reference) {
    return Handle(H5Rdereference2(neighbour, H5P_DEFAULT, H5R_OBJECT, &reference));
}

/// The items of an attribute, as `type`. None if it is absent or of another type.
template <typename Item>
std::vector<Item> items_of(hid_t dataset, const char* name, hid_t type, const Checker& check) {
    if (!has_attribute(dataset, name)) return {};
    const Handle attribute = check.own(H5Aopen(dataset, name, H5P_DEFAULT));
    std::vector<Item> items(
        check(H5Sget_simple_extent_npoints(check.own(H5Aget_space(attribute.id())).id())));
    if (items.empty() || H5Aread(attribute.id(), type, items.data()) < 0) return {};
    return items;
}

/// For each axis, the dataset that stands for its dimension. Some may be invalid, or left off the end.
std::vector<Handle> dimensions_of(hid_t dataset, const Checker& check) {
    std::vector<Handle> dimensions;
    const Handle type = check.own(H5Tvlen_create(H5T_STD_REF_OBJ));
    for (const hvl_t& list : items_of<hvl_t>(dataset, "DIMENSION_LIST", type.id(), check)) {
        dimensions.push_back(list.len > 0 ? dereference(dataset, *static_cast<hobj_ref_t*>(list.p))
                                          : Handle());
        H5free_memory(list.p);
    }
    // A variable that is named like its first dimension stands for that itself.
    if (dimensions.empty() && has_attribute(dataset, "REFERENCE_LIST"))
        dimensions.push_back(check.own(H5Oopen(dataset, ".", H5P_DEFAULT)));
    return dimensions;
}

int64_t axis_length(hid_t dataset, size_t axis, const Checker& check) {
    const Box extent = dataset_extent(dataset, check);
    return axis < extent.size() ? extent[axis].size() : 0;
}

int64_t dimension_length(hid_t dimension, const Checker& check) {
    struct User {
        hobj_ref_t dataset;
        unsigned axis;
    };
    const Handle type = check.own(H5Tcreate(H5T_COMPOUND, sizeof(User)));
    check(H5Tinsert(type.id(), "dataset", offsetof(User, dataset), H5T_STD_REF_OBJ));
    check(H5Tinsert(type.id(), "dimension", offsetof(User, axis), H5T_NATIVE_UINT));
    int64_t length = axis_length(dimension, 0, check);
    for (const User& user : items_of<User>(dimension, "REFERENCE_LIST", type.id(), check)) {
        const Handle variable = dereference(dimension, user.dataset);
        if (variable.valid()) length = std::max(length, axis_length(variable.id(), user.axis, check));
    }
    return length;
}

}  // namespace

bool is_netcdf(hid_t dataset, const Checker& check) {
    const auto is_marked = [&](hid_t one) {
        return has_attribute(one, "_Netcdf4Coordinates") || has_attribute(one, "_Netcdf4Dimid") ||
               is_bare_dimension(one, check);
    };
    // Before netCDF 4.4.1, only the dimensions tell.
    return H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0 || is_marked(dataset) ||
           std::ranges::any_of(dimensions_of(dataset, check),
                               [&](const Handle& one) { return one.valid() && is_marked(one.id()); });
}

bool is_bare_dimension(hid_t dataset, const Checker& check) {
    return text_attribute(dataset, "NAME", check).starts_with("This is a netCDF dimension");
}

std::string variable_name(const std::string& leaf) {
    return leaf.starts_with(renamed_variable_prefix) ? leaf.substr(renamed_variable_prefix.size()) : leaf;
}

Box shown_extent(hid_t dataset, const Checker& check) {
    const Handle space = check.own(H5Dget_space(dataset));
    Box extent = extent_of(space.id(), check);
    std::array<hsize_t, H5S_MAX_RANK> limits{};
    check(H5Sget_simple_extent_dims(space.id(), nullptr, limits.data()));
    if (std::ranges::count(limits, H5S_UNLIMITED) == 0 || !is_netcdf(dataset, check)) return extent;
    const std::vector<Handle> dimensions = dimensions_of(dataset, check);
    for (size_t axis = 0; axis < std::min(extent.size(), dimensions.size()); ++axis) {
        if (limits[axis] != H5S_UNLIMITED || !dimensions[axis].valid()) continue;
        extent[axis].end = std::max(extent[axis].end, dimension_length(dimensions[axis].id(), check));
    }
    return extent;
}

}  // namespace knn::hdf5
