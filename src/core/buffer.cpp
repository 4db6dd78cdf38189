#include "core/buffer.hpp"

#include <sys/mman.h>

#include <new>

#include "core/units.hpp"

namespace knn {
namespace {

constexpr std::align_val_t alignment{64};

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
    constexpr size_t page_bytes = 2 * mebibyte;
    if (std::align(page_bytes, page_bytes, data, bytes) != nullptr) {
        madvise(data, bytes / page_bytes * page_bytes, MADV_HUGEPAGE);
    }
#endif
}

std::byte* allocate_aligned(int64_t bytes) {
    void* data = ::operator new(bytes, alignment);
    prefer_huge_pages(data, bytes);
    return static_cast<std::byte*>(data);
}

void FreeAligned::operator()(void* data) const {
    ::operator delete(data, alignment);
}

}  // namespace knn
