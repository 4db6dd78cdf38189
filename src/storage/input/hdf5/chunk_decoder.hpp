#pragma once

// Undoes gzip, LZF, shuffle and fletcher32 outside the library, and so outside its lock.

#include <cstddef>
#include <memory>
#include <optional>

#include "storage/input/hdf5/storage.hpp"

namespace knn::hdf5 {

/// Bytes that start uninitialised.
class Bytes {
public:
    Bytes() = default;
    explicit Bytes(size_t size) : data_(new std::byte[size]), size_(size) {}

    [[nodiscard]] std::byte* data() const { return data_.get(); }
    [[nodiscard]] size_t size() const { return size_; }
    void shrink_to(size_t size) { size_ = size; }

private:
    std::unique_ptr<std::byte[]> data_;
    size_t size_ = 0;
};

/// Whether there are filters, and decode_chunk() knows them all.
bool can_decode(const std::vector<Filter>& filters);

/// Bit i of `skipped` says that filter i was not applied. Empty if the storage chunk is damaged.
std::optional<Bytes> decode_chunk(Bytes stored, const std::vector<Filter>& filters, uint32_t skipped,
                                  size_t decoded_bytes);

}  // namespace knn::hdf5
