// The part of array.hpp that knows netCDF's conventions.

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/hdf5/array.hpp"
#include "io/hdf5/attributes.hpp"

namespace knn::hdf5 {
namespace {

/// What netCDF puts where nothing was written, in a variable with no _FillValue. Bytes have no such mark.
std::vector<double> default_fill(hid_t dataset, Scalar scalar, const Checker& check) {
    const Handle creation = check.own(H5Dget_create_plist(dataset));
    H5D_fill_value_t status{};
    check(H5Pfill_value_defined(creation.id(), &status));
    if (status != H5D_FILL_VALUE_USER_DEFINED || scalar.bytes == 1) return {};
    const bool is_netcdf = has_attribute(dataset, "_Netcdf4Coordinates") ||
                           has_attribute(dataset, "_Netcdf4Dimid") ||
                           H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0;
    if (!is_netcdf) return {};
    double fill = 0;
    check(H5Pget_fill_value(creation.id(), H5T_NATIVE_DOUBLE, &fill));
    return {fill};
}

std::vector<double> missing_marks(hid_t dataset, Scalar scalar, bool as_unsigned, const Checker& check) {
    std::vector<double> marks = number_attribute(dataset, "_FillValue", check);
    if (marks.empty()) marks = default_fill(dataset, scalar, check);
    for (const double mark : number_attribute(dataset, "missing_value", check)) marks.push_back(mark);
    // The search refuses what is not finite in any case.
    std::erase_if(marks, [](double mark) { return !std::isfinite(mark); });
    for (double& mark : marks) {
        if (scalar.element() == ElementType::float32 &&
            std::fabs(mark) <= std::numeric_limits<float>::max()) {
            mark = static_cast<float>(mark);
        }
        if (as_unsigned && mark < 0) mark += std::ldexp(1, static_cast<int>(8 * scalar.bytes));
    }
    return marks;
}

/// Leaves `value` if the attribute is absent. Returns the size of its type, or else 0.
size_t read_factor(hid_t dataset, const char* name, double& value, const Checker& check) {
    if (!has_attribute(dataset, name)) return 0;
    const std::vector<double> numbers = number_attribute(dataset, name, check);
    if (numbers.size() != 1 || !std::isfinite(numbers.front())) {
        throw InputError(
            fmt::format("The {} of {} is not one finite number. Correct it, or save the values unpacked.",
                        name, check.subject()));
    }
    value = numbers.front();
    const Handle type = check.own(H5Aget_type(check.own(H5Aopen(dataset, name, H5P_DEFAULT)).id()));
    return H5Tget_class(type.id()) == H5T_FLOAT ? H5Tget_size(type.id()) : sizeof(double);
}

}  // namespace

void read_packing(hid_t dataset, const ReadOptions& options, StoredArray& array) {
    const Checker check(array.name.text());
    const Scalar scalar = array.fields.front().scalar;
    Packing& packing = array.packing;
    packing.as_unsigned = scalar.kind == Scalar::Kind::signed_integer &&
                          loose_name(text_attribute(dataset, "_Unsigned", check)) == "true";
    if (!options.allow_unwritten)
        packing.missing_marks = missing_marks(dataset, scalar, packing.as_unsigned, check);

    const size_t scale_bytes = read_factor(dataset, "scale_factor", packing.scale, check);
    const size_t offset_bytes = read_factor(dataset, "add_offset", packing.offset, check);
    packing.scaled = packing.scale != 1 || packing.offset != 0;
    // The unpacked values have the type of the two attributes, unless that cannot hold the stored ones.
    packing.in_float32 =
        std::max(scale_bytes, offset_bytes) == sizeof(float) && scalar.element() != ElementType::float64;
    if (packing.as_unsigned) array.stored_type += ", unsigned";
    if (packing.scaled) array.stored_type += ", packed";
}

}  // namespace knn::hdf5
