#pragma once

#include <cstdint>
#include <memory>
#include <new>

namespace knn::cpu {

inline constexpr std::align_val_t buffer_alignment{64};

/// An aligned array that is not initialised, so that the pages which a search never uses cost nothing.
template <typename T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(int64_t size)
        : data_(static_cast<T*>(::operator new(size * sizeof(T), buffer_alignment))) {}

    [[nodiscard]] T* data() const { return data_.get(); }
    T& operator[](int64_t index) const { return data_.get()[index]; }

private:
    struct Free {
        void operator()(T* data) const { ::operator delete(data, buffer_alignment); }
    };
    std::unique_ptr<T, Free> data_;
};

template <typename T>
inline constexpr int64_t bytes_of = sizeof(T);

}  // namespace knn::cpu
