#include "storage/input/arrow/values.hpp"

#include <arrow/extension_type.h>

#include <cstring>

namespace knn::arrow_input {
namespace {

using columnar::Column;
using columnar::Values;

const arrow::Array& storage_of(const arrow::Array& array) {
    if (array.type_id() != arrow::Type::EXTENSION) return array;
    return storage_of(*static_cast<const arrow::ExtensionArray&>(array).storage());
}

template <typename Body>
auto with_list_type(const arrow::Array& lists, const Body& body) {
    if (lists.type_id() == arrow::Type::LIST) return body(static_cast<const arrow::ListArray&>(lists));
    if (lists.type_id() == arrow::Type::LARGE_LIST)
        return body(static_cast<const arrow::LargeListArray&>(lists));
    return body(static_cast<const arrow::FixedSizeListArray&>(lists));
}

std::string_view text_at(const arrow::Array& texts, int64_t index) {
    if (texts.type_id() == arrow::Type::STRING_VIEW)
        return static_cast<const arrow::StringViewArray&>(texts).GetView(index);
    if (arrow::is_large_binary_like(texts.type_id()))
        return static_cast<const arrow::LargeBinaryArray&>(texts).GetView(index);
    return static_cast<const arrow::BinaryArray&>(texts).GetView(index);
}

/// From an array of plain values, to the places from `place` on.
void copy_values(const arrow::Array& from, RowRange some, Scalar scalar, int64_t place, Values& values) {
    const bool is_packed = scalar.kind == Scalar::Kind::boolean;
    if (scalar.is_number() && !is_packed) {
        std::memcpy(&values.numbers[place * scalar.bytes],
                    from.data()->buffers[1]->data() + (from.offset() + some.begin) * scalar.bytes,
                    some.size() * scalar.bytes);
        if (!from.null_bitmap_data()) return;
    }
    for (int64_t i = some.begin; i < some.end; ++i, ++place) {
        if (from.IsNull(i)) {
            values.nulls.push_back(place);
            std::fill_n(values.numbers.begin() + place * scalar.bytes, scalar.bytes, std::byte{});
        } else if (is_packed) {
            values.numbers[place] = std::byte{static_cast<const arrow::BooleanArray&>(from).Value(i)};
        } else if (scalar.is_text()) {
            values.texts[place] = text_at(from, i);
        }
    }
}

}  // namespace

int64_t list_length(const arrow::Array& lists, int64_t row) {
    if (lists.IsNull(row)) return 0;
    return with_list_type(storage_of(lists),
                          [&](const auto& typed) -> int64_t { return typed.value_length(row); });
}

void take_values(const arrow::Array& array, int64_t first_row, const Column& column, const std::string& path,
                 Values& values) {
    const int64_t count = values.rows.size();
    values.numbers.assign(count * column.width * column.scalar.bytes, std::byte{});
    values.texts.assign(column.scalar.is_text() ? count : 0, "");
    values.nulls.clear();
    const std::shared_ptr<arrow::Array> rows = storage_of(array).Slice(values.rows.begin - first_row, count);

    if (column.is_list) {
        return with_list_type(*rows, [&](const auto& lists) {
            const arrow::Array& items = *lists.values();
            for (int64_t i = 0; i < count; ++i) {
                const int64_t length = list_length(lists, i);
                const int64_t first = lists.value_offset(i);
                if (length == 0) {
                    for (int64_t j = 0; j < column.width; ++j) values.nulls.push_back(i * column.width + j);
                    continue;
                }
                if (length < 0 || first < 0 || first > items.length() - length)
                    throw columnar::damaged_file(path, "a list lies outside its values");
                if (length != column.width)
                    throw columnar::ragged_list(path, column, values.rows.begin + i, length);
                copy_values(items, {first, first + length}, column.scalar, i * column.width, values);
            }
        });
    }
    if (const arrow::Status status = rows->ValidateFull(); !status.ok())
        throw columnar::damaged_file(path, status.message());
    if (rows->type_id() != arrow::Type::DICTIONARY)
        return copy_values(*rows, {0, count}, column.scalar, 0, values);
    const auto& coded = static_cast<const arrow::DictionaryArray&>(*rows);
    for (int64_t i = 0; i < count; ++i) {
        if (coded.IsNull(i)) {
            values.nulls.push_back(i);
        } else {
            const int64_t code = coded.GetValueIndex(i);
            copy_values(storage_of(*coded.dictionary()), {code, code + 1}, column.scalar, i, values);
        }
    }
}

}  // namespace knn::arrow_input
