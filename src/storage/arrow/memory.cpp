#include "storage/arrow/memory.hpp"

#include <arrow/status.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

namespace knn::columnar {
namespace {

/// Aligns within a plain block, whose address it keeps just before what it hands out. It counts nothing.
class PlainPool final : public arrow::MemoryPool {
public:
    arrow::Status Allocate(int64_t bytes, int64_t alignment, uint8_t** out) override {
        size_t room = static_cast<size_t>(bytes) + alignment;
        void* const block = bytes < 0 ? nullptr : ::operator new(sizeof(void*) + room, std::nothrow);
        if (!block) return arrow::Status::OutOfMemory("it needs ", bytes, " bytes of memory at once");
        void* start = static_cast<void**>(block) + 1;
        *out = static_cast<uint8_t*>(std::align(alignment, bytes, start, room));
        std::memcpy(*out - sizeof block, &block, sizeof block);
        return arrow::Status::OK();
    }

    arrow::Status Reallocate(int64_t old_bytes, int64_t bytes, int64_t alignment, uint8_t** data) override {
        uint8_t* const old = *data;
        ARROW_RETURN_NOT_OK(Allocate(bytes, alignment, data));
        std::memcpy(*data, old, std::min(old_bytes, bytes));
        Free(old, old_bytes, alignment);
        return arrow::Status::OK();
    }

    void Free(uint8_t* data, int64_t /*bytes*/, int64_t /*alignment*/) override {
        void* block = nullptr;
        std::memcpy(&block, data - sizeof block, sizeof block);
        ::operator delete(block);
    }

    [[nodiscard]] int64_t bytes_allocated() const override { return 0; }
    [[nodiscard]] int64_t total_bytes_allocated() const override { return 0; }
    [[nodiscard]] int64_t num_allocations() const override { return 0; }
    [[nodiscard]] std::string backend_name() const override { return "plain"; }
};

}  // namespace

arrow::MemoryPool* memory_pool() {
    static PlainPool pool;
    return &pool;
}

}  // namespace knn::columnar
