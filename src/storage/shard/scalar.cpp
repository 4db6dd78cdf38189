#include "storage/shard/scalar.hpp"

#include <fmt/format.h>

namespace knn {

ElementType Scalar::element() const {
    using enum ElementType;
    if (coding == Coding::bfloat16) return float32;
    if (kind == Kind::real) return bytes == 2 ? float16 : bytes == 4 ? float32 : float64;
    if (bytes > 2) return float64;
    if (kind == Kind::signed_integer) return bytes == 1 ? int8 : int16;
    return bytes == 1 ? uint8 : uint16;
}

std::string Scalar::name() const {
    if (kind == Kind::boolean) return "bool";
    if (coding == Coding::bfloat16) return "bfloat16";
    if (!is_number()) return is_text() ? "text" : "not numeric";
    const char* const family = kind == Kind::real ? "float" : kind == Kind::signed_integer ? "int" : "uint";
    return fmt::format("{}{}{}", family, 8 * bytes, big_endian ? ", big-endian" : "");
}

Scalar scalar_of(ElementType type) {
    using enum ElementType;
    Scalar scalar{Scalar::Kind::real, element_bytes(type)};
    if (type == uint8 || type == uint16) scalar.kind = Scalar::Kind::unsigned_integer;
    if (type == int8 || type == int16) scalar.kind = Scalar::Kind::signed_integer;
    return scalar;
}

}  // namespace knn
