#include "storage/shard/label_shard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "storage/shard/assemble.hpp"
#include "storage/shard/convert.hpp"
#include "storage/shard/shard_reader.hpp"
#include "storage/shard/unicode.hpp"

namespace knn {
namespace {

ValueKind kind_of(const Shard& shard) {
    bool has_signed = false;
    bool has_uint64 = false;
    for (const StoredArray& array : shard.arrays) {
        for (const Run& run : array.runs) {
            if (run.is_mask) continue;
            const Scalar scalar = value_scalar(array, run.field);
            if (scalar.is_text()) return ValueKind::text;
            if (scalar.kind == Scalar::Kind::real || array.fields[run.field].packing.scaled)
                return ValueKind::real;
            has_signed = has_signed || scalar.kind == Scalar::Kind::signed_integer;
            has_uint64 = has_uint64 || (scalar.kind == Scalar::Kind::unsigned_integer && scalar.bytes == 8);
        }
    }
    if (!has_uint64) return ValueKind::integer;
    return has_signed ? ValueKind::real : ValueKind::unsigned_integer;
}

template <typename Value>
std::vector<Value> read_as(ShardReader& reader, RowRange rows, Scalar target) {
    std::vector<Value> values(rows.size() * reader.shard().columns * target.bytes / sizeof(Value));
    reader.read(rows, target, reinterpret_cast<std::byte*>(values.data()));
    return values;
}

std::string decode_text(Scalar scalar, const std::byte* stored) {
    std::string text;
    if (scalar.kind == Scalar::Kind::text) {
        text.assign(reinterpret_cast<const char*>(stored), scalar.bytes);
    } else {
        std::vector<int64_t> codes(scalar.bytes / 4);
        load_values({Scalar::Kind::unsigned_integer, 4, scalar.big_endian}, stored, 4, codes);
        for (const int64_t code : codes) append_utf8(text, static_cast<uint32_t>(code));
    }
    text.resize(std::min(text.find('\0'), text.size()));
    if (scalar.coding == Scalar::Coding::spaced) text.resize(text.find_last_not_of(' ') + 1);
    return text;
}

LabelValues read_labels(ShardReader& reader, ValueKind kind, RowRange rows) {
    if (kind == ValueKind::real) return {.reals = read_as<double>(reader, rows, {Scalar::Kind::real, 8})};
    if (kind != ValueKind::text)
        return {.integers = read_as<int64_t>(reader, rows, {Scalar::Kind::signed_integer, 8})};
    const StoredArray& array = reader.shard().arrays.front();
    const Scalar scalar = value_scalar(array, array.runs.front().field);
    const std::vector<std::byte> stored = read_as<std::byte>(reader, rows, scalar);
    LabelValues values;
    for (size_t at = 0; at < stored.size(); at += scalar.bytes) {
        values.texts.push_back(decode_text(scalar, &stored[at]));
        if (scalar.coding == Scalar::Coding::spaced && values.texts.back().empty())
            throw missing_label(array.name,
                                rows.begin + (std::ssize(values.texts) - 1) / reader.shard().columns);
    }
    return values;
}

}  // namespace

InputError missing_label(const ShardName& name, int64_t row) {
    return InputError(fmt::format(
        "row {} of {} has no value. Give it one, or leave the row out of the search.", row, name.text()));
}

LabelShard stored_labels(Shard shard, OpenReader open_reader) {
    LabelShard labels{.name = shard.name,
                      .rows = shard.rows,
                      .columns = shard.columns,
                      .one_dimensional = shard.one_dimensional,
                      .lacks_group = shard.lacks_group,
                      .kind = kind_of(shard),
                      .files = shard.files()};
    labels.read = [source = std::move(shard), open_reader, kind = labels.kind,
                   reader = std::shared_ptr<ShardReader>()](RowRange rows) mutable {
        if (!reader) reader = std::make_shared<ShardReader>(source, open_reader);
        LabelValues values = read_labels(*reader, kind, rows);
        if (rows.end == source.rows) reader.reset();
        return values;
    };
    return labels;
}

}  // namespace knn
