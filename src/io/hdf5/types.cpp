#include "io/hdf5/types.hpp"

#include <fmt/format.h>

namespace knn::hdf5 {
namespace {

/// numpy stores a boolean as this enumeration.
bool is_boolean_enum(hid_t type) {
    int8_t no = -1;
    int8_t yes = -1;
    return H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 && H5Tenum_valueof(type, "FALSE", &no) >= 0 &&
           H5Tenum_valueof(type, "TRUE", &yes) >= 0 && no == 0 && yes == 1;
}

ElementType integer_element(size_t bytes, bool is_signed) {
    if (bytes == 1) return is_signed ? ElementType::int8 : ElementType::uint8;
    if (bytes == 2) return is_signed ? ElementType::int16 : ElementType::uint16;
    return ElementType::float64;
}

StoredType classify_float(hid_t type, const Checker& check) {
    size_t position = 0;
    size_t exponent_bits = 0;
    size_t mantissa_bits = 0;
    check(H5Tget_fields(type, &position, &position, &exponent_bits, &position, &mantissa_bits));
    const size_t bias = H5Tget_ebias(type);
    std::string name = fmt::format("float{}", 8 * H5Tget_size(type));
    if (exponent_bits == 5 && mantissa_bits <= 10 && bias == 15) return {ElementType::float16, name, false};
    if (exponent_bits != 8 || mantissa_bits > 23 || bias != 127) return {ElementType::float64, name, false};
    return {ElementType::float32, mantissa_bits == 7 ? "bfloat16" : name, false};
}

}  // namespace

std::optional<StoredType> classify(hid_t type, const Checker& check) {
    const H5T_class_t kind = H5Tget_class(type);
    const size_t bytes = H5Tget_size(type);
    // PyTables stores a boolean as a bit field.
    if ((kind == H5T_ENUM && is_boolean_enum(type)) || (kind == H5T_BITFIELD && bytes == 1)) {
        return StoredType{ElementType::uint8, "bool", true};
    }
    if (kind != H5T_INTEGER && kind != H5T_FLOAT) return std::nullopt;

    const bool is_signed = kind == H5T_INTEGER && H5Tget_sign(type) != H5T_SGN_NONE;
    StoredType stored = kind == H5T_FLOAT
                            ? classify_float(type, check)
                            : StoredType{integer_element(bytes, is_signed),
                                         fmt::format("{}int{}", is_signed ? "" : "u", 8 * bytes), false};
    stored.native = (kind == H5T_INTEGER && bytes == 1 && H5Tget_precision(type) == 8) ||
                    check(H5Tequal(type, memory_type(stored.element, check).id())) > 0;
    if (bytes > 1 && H5Tget_order(type) == H5T_ORDER_BE) stored.name += ", big-endian";
    return stored;
}

Handle memory_type(ElementType type, const Checker& check) {
    switch (type) {
        case ElementType::uint8:
            return check.own(H5Tcopy(H5T_NATIVE_UINT8));
        case ElementType::int8:
            return check.own(H5Tcopy(H5T_NATIVE_INT8));
        case ElementType::uint16:
            return check.own(H5Tcopy(H5T_NATIVE_UINT16));
        case ElementType::int16:
            return check.own(H5Tcopy(H5T_NATIVE_INT16));
        case ElementType::float32:
            return check.own(H5Tcopy(H5T_NATIVE_FLOAT));
        case ElementType::float64:
            return check.own(H5Tcopy(H5T_NATIVE_DOUBLE));
        case ElementType::float16:
            break;
    }
    // HDF5 has no predefined float16 before 1.14.4.
    Handle half = check.own(H5Tcopy(H5T_NATIVE_FLOAT));
    check(H5Tset_fields(half.id(), 15, 10, 5, 0, 10));
    check(H5Tset_size(half.id(), 2));
    check(H5Tset_ebias(half.id(), 15));
    return half;
}

}  // namespace knn::hdf5
