#pragma once

#include <arrow/memory_pool.h>

namespace knn::columnar {

/// For all that Arrow allocates on our behalf. Its own pools keep much of what is freed, beyond any budget:
/// those of mimalloc and jemalloc by design, and the system's since glibc reuses aligned blocks badly.
arrow::MemoryPool* memory_pool();

}  // namespace knn::columnar
