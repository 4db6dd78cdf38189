#include "storage/arrow/column.hpp"

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "core/units.hpp"

namespace knn::columnar {
namespace {

const arrow::DataType& plain_type(const arrow::DataType& type) {
    if (type.id() == arrow::Type::EXTENSION)
        return plain_type(*static_cast<const arrow::ExtensionType&>(type).storage_type());
    if (type.id() == arrow::Type::DICTIONARY)
        return plain_type(*static_cast<const arrow::DictionaryType&>(type).value_type());
    return type;
}

Scalar scalar_of_values(const arrow::DataType& type) {
    using enum Scalar::Kind;
    const arrow::Type::type id = type.id();
    if (id == arrow::Type::BOOL) return {boolean, 1};
    if (arrow::is_signed_integer(id)) return {signed_integer, type.byte_width()};
    if (arrow::is_unsigned_integer(id)) return {unsigned_integer, type.byte_width()};
    if (arrow::is_floating(id)) return {real, type.byte_width()};
    return {arrow::is_base_binary_like(id) || id == arrow::Type::STRING_VIEW ? text : other, 0};
}

}  // namespace

Column describe_column(int index, const arrow::Field& field) {
    const arrow::DataType& type = plain_type(*field.type());
    Column column{index, field.name(), type.ToString(), scalar_of_values(type)};
    const bool is_fixed = type.id() == arrow::Type::FIXED_SIZE_LIST;
    if (!is_fixed && type.id() != arrow::Type::LIST && type.id() != arrow::Type::LARGE_LIST) return column;
    const arrow::DataType& item = *type.field(0)->type();
    const Scalar scalar = scalar_of_values(item);
    if (!scalar.is_number() || field.type()->id() == arrow::Type::DICTIONARY) return column;
    column.type = "list of " + scalar.name();
    column.scalar = scalar;
    column.is_list = true;
    column.width = is_fixed ? static_cast<const arrow::FixedSizeListType&>(type).list_size() : 0;
    return column;
}

int64_t rows_at_once(const Column& column) {
    return divide_up(32 * kibibyte, std::max<int64_t>(column.width, 1));
}

InputError damaged_file(const std::string& path, std::string_view why) {
    why = why.substr(0, why.find('\n'));
    return InputError(fmt::format("{} is truncated or damaged: {}. Copy or write it again.", path,
                                  why.substr(0, why.find_last_not_of(". ") + 1)));
}

InputError ragged_list(const std::string& path, const Column& column, int64_t row, int64_t length) {
    return InputError(fmt::format(
        "row {} of {} has {} values in column {}, and the first list there has {}. Give every row "
        "as many, or leave the row out with --train-rows or --query-rows.",
        row, path, length, column.name, column.width));
}

}  // namespace knn::columnar
