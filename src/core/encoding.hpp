#pragma once

// Values as bytes: for the other ranks of a job, and for checkpoints, whose format therefore fixes these
// rules.
//
//   a record with an encoded_members()   those members, in turn
//   a string or a vector                 its length as an int64, and then its elements
//   a number, or other plain data        its own bytes
//
// `auto encoded_members(Record&)` is declared in the record's namespace, and returns a std::tie(). One list
// serves both directions, so they cannot disagree.

#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "core/error.hpp"

namespace knn {

template <typename Value>
concept ListsMembers = requires(Value value) {
    encoded_members(value);
};

template <typename Value>
concept Resizable = requires(Value value) {
    value.resize(0);
};

/// Not a pointer or a view, whose bytes mean nothing elsewhere.
template <typename Value>
concept PlainData =
    std::is_trivially_copyable_v<Value> && !std::is_pointer_v<Value> && !std::ranges::view<Value>;

/// A string or a vector whose elements are encoded as they lie.
template <typename Value>
concept PlainArray = Resizable<Value> && std::ranges::contiguous_range<Value> &&
    PlainData<std::ranges::range_value_t<Value>> && !ListsMembers<std::ranges::range_value_t<Value>>;

template <typename Value>
void append_encoded(std::string& bytes, const Value& value) {
    if constexpr (ListsMembers<Value>) {
        std::apply([&](const auto&... member) { (append_encoded(bytes, member), ...); },
                   encoded_members(const_cast<Value&>(value)));
    } else if constexpr (Resizable<Value>) {
        append_encoded(bytes, static_cast<int64_t>(value.size()));
        if constexpr (PlainArray<Value>) {
            bytes.append(reinterpret_cast<const char*>(value.data()), std::span(value).size_bytes());
        } else {
            for (const auto& element : value) append_encoded(bytes, element);
        }
    } else {
        static_assert(PlainData<Value>, "it needs an encoded_members()");
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
}

/// One after another.
template <typename... Values>
std::string encode(const Values&... values) {
    std::string bytes;
    (append_encoded(bytes, values), ...);
    return bytes;
}

/// The bytes end before their values do.
struct EncodingError : Error {
    EncodingError() : Error("A message from another rank arrived damaged. Run one build on every rank.") {}
};

/// Takes values from bytes that it does not own. Throws EncodingError.
class Decoder {
public:
    explicit Decoder(std::string_view bytes) : bytes_(bytes) {}

    [[nodiscard]] bool at_end() const { return bytes_.empty(); }

    template <typename... Values>
    void read(Values&... values) {
        (read_one(values), ...);
    }

    template <typename Value>
    Value next() {
        Value value{};
        read_one(value);
        return value;
    }

private:
    template <typename Value>
    void read_one(Value& value) {
        if constexpr (ListsMembers<Value>) {
            std::apply([this](auto&... member) { this->read(member...); }, encoded_members(value));
        } else if constexpr (Resizable<Value>) {
            // An element takes at least a byte, so a false length cannot ask for much memory.
            value.resize(available(next<uint64_t>()));
            if constexpr (PlainArray<Value>) {
                read_bytes(std::as_writable_bytes(std::span(value)));
            } else {
                for (auto& element : value) read_one(element);
            }
        } else {
            static_assert(PlainData<Value>, "it needs an encoded_members()");
            read_bytes(std::as_writable_bytes(std::span(&value, 1)));
        }
    }

    void read_bytes(std::span<std::byte> out) {
        bytes_.remove_prefix(bytes_.copy(reinterpret_cast<char*>(out.data()), available(out.size())));
    }

    [[nodiscard]] size_t available(uint64_t count) const {
        if (count > bytes_.size()) throw EncodingError();
        return count;
    }

    std::string_view bytes_;
};

template <typename Value>
Value decode(std::string_view bytes) {
    return Decoder(bytes).next<Value>();
}

}  // namespace knn
