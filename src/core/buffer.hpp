#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace knn {

template <typename T>
inline constexpr int64_t bytes_of = sizeof(T);

/// Small pages are slow to map, and miss the TLB each time that a re-rank reads a row. It is only advice.
void prefer_huge_pages(void* data, size_t bytes);

/// Aligned to 64 bytes. It is not initialised, so the pages that a search never uses cost nothing.
std::byte* allocate_aligned(int64_t bytes);

struct FreeAligned {
    void operator()(void* data) const;
};

/// An array from allocate_aligned().
template <typename T>
class AlignedArray {
public:
    AlignedArray() = default;
    explicit AlignedArray(int64_t size) : data_(reinterpret_cast<T*>(allocate_aligned(size * bytes_of<T>))) {}

    [[nodiscard]] T* data() const { return data_.get(); }
    T& operator[](int64_t index) const { return data_.get()[index]; }

private:
    std::unique_ptr<T, FreeAligned> data_;
};

}  // namespace knn
