#include "storage/hdf5/types.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace knn::hdf5 {
namespace {

/// numpy stores a boolean as this enumeration.
bool is_boolean_enum(hid_t type) {
    int8_t no = -1;
    int8_t yes = -1;
    return H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 && H5Tenum_valueof(type, "FALSE", &no) >= 0 &&
           H5Tenum_valueof(type, "TRUE", &yes) >= 0 && no == 0 && yes == 1;
}

StoredType classify_integer(hid_t type) {
    const size_t bytes = H5Tget_size(type);
    const bool is_signed = H5Tget_sign(type) != H5T_SGN_NONE;
    const Scalar scalar{is_signed ? Scalar::Kind::signed_integer : Scalar::Kind::unsigned_integer,
                        static_cast<int64_t>(std::bit_ceil(bytes))};
    return {scalar, fmt::format("{}int{}", is_signed ? "" : "u", 8 * bytes)};
}

StoredType classify_float(hid_t type, const Checker& check) {
    size_t position = 0;
    size_t exponent_bits = 0;
    size_t mantissa_bits = 0;
    check(H5Tget_fields(type, &position, &position, &exponent_bits, &position, &mantissa_bits));
    const size_t bias = H5Tget_ebias(type);
    std::string name = fmt::format("float{}", 8 * H5Tget_size(type));
    if (exponent_bits == 5 && mantissa_bits <= 10 && bias == 15)
        return {scalar_of(ElementType::float16), name};
    if (exponent_bits != 8 || mantissa_bits > 23 || bias != 127)
        return {scalar_of(ElementType::float64), name};
    return {scalar_of(ElementType::float32), mantissa_bits == 7 ? "bfloat16" : name};
}

}  // namespace

std::optional<StoredType> classify(hid_t type, const Checker& check) {
    const H5T_class_t kind = H5Tget_class(type);
    const size_t bytes = H5Tget_size(type);
    // PyTables stores a boolean as a bit field.
    if ((kind == H5T_ENUM && is_boolean_enum(type)) || (kind == H5T_BITFIELD && bytes == 1)) {
        return StoredType{{Scalar::Kind::boolean, 1}, "bool", true};
    }
    // The library would round wider integers, or clip them, without a word.
    if ((kind != H5T_INTEGER || bytes > sizeof(int64_t)) && kind != H5T_FLOAT) return std::nullopt;

    StoredType stored = kind == H5T_FLOAT ? classify_float(type, check) : classify_integer(type);
    stored.scalar.big_endian = bytes > 1 && H5Tget_order(type) == H5T_ORDER_BE;
    stored.is_plain = (kind == H5T_INTEGER && bytes == 1 && H5Tget_precision(type) == 8) ||
                      check(H5Tequal(type, memory_type(stored.scalar, check).id())) > 0;
    if (stored.scalar.big_endian) stored.name += ", big-endian";
    return stored;
}

bool has_pointers(hid_t type, const Checker& check) {
    const H5T_class_t kind = H5Tget_class(type);
    if (kind == H5T_ARRAY) return has_pointers(check.own(H5Tget_super(type)).id(), check);
    for (int i = 0; kind == H5T_COMPOUND && i < H5Tget_nmembers(type); ++i) {
        if (has_pointers(check.own(H5Tget_member_type(type, i)).id(), check)) return true;
    }
    return kind == H5T_VLEN || kind == H5T_REFERENCE || H5Tis_variable_str(type) > 0;
}

Handle memory_type(ElementType type, const Checker& check) {
    return memory_type(scalar_of(type), check);
}

Handle memory_type(Scalar number, const Checker& check) {
    const int size = std::countr_zero(static_cast<uint64_t>(number.bytes));
    const std::array signed_types{H5T_NATIVE_INT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64};
    const std::array unsigned_types{H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32,
                                    H5T_NATIVE_UINT64};
    const bool is_real = number.kind == Scalar::Kind::real;
    const hid_t integer =
        (number.kind == Scalar::Kind::signed_integer ? signed_types : unsigned_types).at(size);
    const hid_t real = number.bytes == 8 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
    Handle type = check.own(H5Tcopy(is_real ? real : integer));
    if (is_real && number.bytes == 2) {
        // HDF5 has no predefined float16 before 1.14.4.
        check(H5Tset_fields(type.id(), 15, 10, 5, 0, 10));
        check(H5Tset_size(type.id(), 2));
        check(H5Tset_ebias(type.id(), 15));
    }
    if (number.big_endian) check(H5Tset_order(type.id(), H5T_ORDER_BE));
    return type;
}

}  // namespace knn::hdf5
