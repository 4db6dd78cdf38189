// The part of array.hpp that knows what attributes make of stored values: netCDF's conventions, and R's.

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "storage/hdf5/attributes.hpp"
#include "storage/input/hdf5/array.hpp"
#include "storage/input/hdf5/netcdf.hpp"
#include "storage/shard/columns.hpp"

namespace knn::hdf5 {
namespace {

/// netCDF's own, then that of Bioconductor's files.
constexpr std::array mark_attributes{"_FillValue", "missing_value", "missing-value-placeholder"};

double least_signed(Scalar scalar) {
    return -std::ldexp(1, static_cast<int>(8 * scalar.bytes - 1));
}

/// What netCDF writes for a missing value, in a variable with no _FillValue. Bytes have no such mark.
std::vector<double> default_fill(Scalar scalar) {
    if (scalar.bytes == 1) return {};
    if (scalar.kind == Scalar::Kind::real) return {0x1.ep122};
    // The 64-bit ones lie a step further in, which float64 does not tell apart.
    return {scalar.kind == Scalar::Kind::signed_integer ? least_signed(scalar) + 1
                                                        : -2 * least_signed(scalar) - 1};
}

/// R's NA is the least integer. Most of R's writers leave no trace of themselves, so an int32 of that value
/// is trusted only where another tool has left one: MATLAB, PyTables or netCDF.
bool has_r_na(hid_t dataset, Scalar scalar, const Checker& check) {
    if (scalar.kind != Scalar::Kind::signed_integer) return false;
    if (scalar.bytes == 1) return text_attribute(dataset, "storage.mode", check) == "logical";
    if (scalar.bytes >= 4 && has_attribute(dataset, "rhdf5-NA.OK")) return true;
    return scalar.bytes == 4 && !has_attribute(dataset, "MATLAB_class") && !has_attribute(dataset, "CLASS") &&
           !is_netcdf(dataset, check);
}

/// The numbers of an attribute, as the stored values that they stand for.
std::vector<double> stored_numbers(hid_t dataset, const char* name, Scalar scalar, const Checker& check) {
    std::vector<double> numbers = number_attribute(dataset, name, check);
    for (double& number : numbers) {
        if (scalar.element() == ElementType::float32 &&
            std::fabs(number) <= std::numeric_limits<float>::max())
            number = static_cast<float>(number);
    }
    return numbers;
}

Missing missing_values(hid_t dataset, Scalar scalar, bool as_unsigned, const Checker& check) {
    Missing missing;
    for (const char* name : mark_attributes)
        std::ranges::copy(stored_numbers(dataset, name, scalar, check), std::back_inserter(missing.marks));
    if (!has_attribute(dataset, "_FillValue") && is_netcdf(dataset, check))
        std::ranges::copy(default_fill(scalar), std::back_inserter(missing.marks));
    if (missing.marks.empty() && !as_unsigned && has_r_na(dataset, scalar, check))
        missing.marks = {least_signed(scalar)};
    // The search refuses what is not finite in any case.
    std::erase_if(missing.marks, [](double mark) { return !std::isfinite(mark); });

    const auto read_limits = [&](const char* name, std::initializer_list<double*> limits) {
        const std::vector<double> numbers = stored_numbers(dataset, name, scalar, check);
        // netCDF's own reader passes over limits that are no values of the stored type.
        const auto fits = [&](double one) {
            return scalar.kind == Scalar::Kind::real ? !std::isnan(one) : one == std::trunc(one);
        };
        if (numbers.size() != limits.size() || !std::ranges::all_of(numbers, fits)) return;
        for (auto number = numbers.begin(); double* limit : limits) *limit = *number++;
    };
    read_limits("valid_min", {&missing.least});
    read_limits("valid_max", {&missing.most});
    read_limits("valid_range", {&missing.least, &missing.most});

    const auto wrap = [&](double& number) {
        if (as_unsigned && number < 0) number -= 2 * least_signed(scalar);
    };
    std::ranges::for_each(missing.marks, wrap);
    wrap(missing.least);
    wrap(missing.most);
    return missing;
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

void read_packing(hid_t dataset, StoredArray& array) {
    const Checker check(array.name.text());
    if (array.has_records()) {
        for (Field& field : array.fields) {
            if (has_r_na(dataset, field.scalar, check)) field.missing.marks = {least_signed(field.scalar)};
        }
        return;
    }
    const Scalar scalar = array.fields.front().scalar;
    Packing& packing = array.fields.front().packing;
    packing.as_unsigned = scalar.kind == Scalar::Kind::signed_integer &&
                          loose_name(text_attribute(dataset, "_Unsigned", check)) == "true";
    array.fields.front().missing = missing_values(dataset, scalar, packing.as_unsigned, check);
    // Outside netCDF, floats are not packed, and a scale_factor is something else, such as the universe's.
    if (scalar.kind == Scalar::Kind::real && !is_netcdf(dataset, check)) return;

    const size_t scale_bytes = read_factor(dataset, "scale_factor", packing.scale, check);
    const size_t offset_bytes = read_factor(dataset, "add_offset", packing.offset, check);
    packing.scaled = packing.scale != 1 || packing.offset != 0;
    // The unpacked values have the type of the two attributes, unless that cannot hold the stored ones.
    packing.in_float32 =
        std::max(scale_bytes, offset_bytes) == sizeof(float) && scalar.element() != ElementType::float64;
    if (packing.as_unsigned) array.stored_type += ", unsigned";
    if (packing.scaled) array.stored_type += ", packed";
}

std::vector<std::string> missing_texts(hid_t dataset, const Checker& check) {
    std::vector<std::string> marks;
    for (const char* name : mark_attributes)
        std::ranges::move(texts_attribute(dataset, name, check), std::back_inserter(marks));
    if (marks.empty() && is_netcdf(dataset, check)) marks.emplace_back();
    if (has_attribute(dataset, "as.na")) marks.emplace_back("NA");
    return marks;
}

}  // namespace knn::hdf5
