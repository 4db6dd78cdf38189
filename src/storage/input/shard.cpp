#include "storage/input/shard.hpp"

#include <cstring>
#include <type_traits>

#include "core/error.hpp"

namespace knn {
namespace {

/// Shows each field to `coder`. One list serves both directions, so they cannot disagree.
template <typename Coder, typename T>
void visit_fields(Coder& coder, T& value) {
    using Plain = std::remove_const_t<T>;
    const auto each = [&](auto&... fields) { (coder(fields), ...); };
    if constexpr (std::is_same_v<Plain, ShardName>) {
        each(value.path, value.dataset);
    } else if constexpr (std::is_same_v<Plain, Origin>) {
        each(value.path, value.stamp, value.serves, value.object, value.box, value.whole_box);
    } else if constexpr (std::is_same_v<Plain, Field>) {
        each(value.name, value.scalar, value.offset, value.count, value.missing, value.fill);
    } else if constexpr (std::is_same_v<Plain, Missing>) {
        each(value.marks, value.least, value.most);
    } else if constexpr (std::is_same_v<Plain, csv::Blocks>) {
        each(value.encoding, value.separator, value.cells, value.starts);
    } else if constexpr (std::is_same_v<Plain, StoredArray>) {
        each(value.name, value.points, value.across, value.transposed, value.cell_bytes, value.fields,
             value.packing, value.runs, value.on_missing, value.unwritten, value.omission, value.stored_type,
             value.layout, value.compression, value.method, value.offset, value.width_prefix,
             value.storage_chunk_bytes, value.storage_chunks, value.band_bytes, value.grain, value.text,
             value.origins);
    } else {
        each(value.name, value.rows, value.columns, value.type, value.lacks_group, value.is_group,
             value.one_dimensional, value.unwritten, value.omission, value.declared_files, value.headings,
             value.variables_digest, value.stored_type, value.layout, value.compression, value.warnings,
             value.arrays);
    }
}

template <typename T>
concept Sequence = requires(T sequence) {
    sequence.resize(0);
};

struct Encoder {
    std::string bytes;

    template <typename T>
    void operator()(const T& value) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else if constexpr (Sequence<T>) {
            (*this)(uint64_t{value.size()});
            for (const auto& item : value) (*this)(item);
        } else {
            visit_fields(*this, value);
        }
    }
};

struct Decoder {
    std::string_view bytes;

    void need(uint64_t count) const {
        if (count > bytes.size())
            throw Error("A list of shards arrived damaged. Run one build on every rank.");
    }

    template <typename T>
    void operator()(T& value) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            need(sizeof value);
            std::memcpy(&value, bytes.data(), sizeof value);
            bytes.remove_prefix(sizeof value);
        } else if constexpr (Sequence<T>) {
            uint64_t size = 0;
            (*this)(size);
            need(size);
            value.resize(size);
            for (auto& item : value) (*this)(item);
        } else {
            visit_fields(*this, value);
        }
    }
};

template <typename T>
std::string encode_all(std::span<const T> items) {
    Encoder encoder;
    for (const T& item : items) encoder(item);
    return std::move(encoder.bytes);
}

template <typename T>
std::vector<T> decode_all(std::string_view bytes) {
    Decoder decoder{bytes};
    std::vector<T> items;
    while (!decoder.bytes.empty()) decoder(items.emplace_back());
    return items;
}

}  // namespace

std::vector<std::string> Shard::files() const {
    std::vector<std::string> paths{name.path};
    for (const StoredArray& array : arrays) {
        for (const Origin& origin : array.origins) paths.push_back(origin.path);
    }
    return paths;
}

std::string encode(std::span<const ShardName> names) {
    return encode_all(names);
}

std::string encode(std::span<const Shard> shards) {
    return encode_all(shards);
}

std::vector<ShardName> decode_names(std::string_view bytes) {
    return decode_all<ShardName>(bytes);
}

std::vector<Shard> decode_shards(std::string_view bytes) {
    return decode_all<Shard>(bytes);
}

}  // namespace knn
