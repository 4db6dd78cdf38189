#pragma once

// Inline PTX, one named wrapper an instruction. Shared memory is given by its 32-bit address.
// Accumulators are raw 32-bit words: float32 for float16 operands, int32 for int8.

#include <cstdint>

#include "kernels/cuda/layout.hpp"

namespace knn::cuda::ptx {

__device__ inline uint32_t shared_address(const void* pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Turing and later

/// Copies 16 bytes. Before Ampere it is synchronous, and the two functions after it do nothing.
__device__ inline void copy_async(std::byte* shared, const std::byte* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global)
                 : "memory");
#else
    *reinterpret_cast<int4*>(shared) = *reinterpret_cast<const int4*>(global);
#endif
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int pending_groups>
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(pending_groups) : "memory");
#endif
}

__device__ inline void load_matrices(uint32_t (&out)[4], uint32_t address) {
#if __CUDA_ARCH__ >= 750
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
#endif
}

/// Adds the product of 16 queries and 8 rows over one step. Turing does it in smaller instructions.
template <OperandType type>
__device__ inline void mma(int* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define KNN_MMA(instruction)                                                           \
    asm(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#if __CUDA_ARCH__ >= 800
    if constexpr (type == OperandType::float16) {
        KNN_MMA("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32");
    } else {
        KNN_MMA("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32");
    }
#elif __CUDA_ARCH__ >= 750
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const uint32_t b = half == 0 ? b0 : b1;
        if constexpr (type == OperandType::float16) {
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, "
                "%2, %3};"
                : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b));
        } else {
#pragma unroll
            for (int row = 0; row < 2; ++row) {
                asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                    : "+r"(sums[2 * row]), "+r"(sums[2 * row + 1])
                    : "r"(a[2 * half + row]), "r"(b));
            }
        }
    }
#endif
#undef KNN_MMA
}

// Hopper

/// Stores 16 bytes unless `condition` is 0, without a branch.
__device__ inline void store_if(unsigned condition, uint32_t shared, int a, int b, int c, int d) {
    asm volatile(
        "{ .reg .pred on;\n setp.ne.u32 on, %0, 0;\n @on st.shared.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
            condition),
        "r"(shared), "r"(a), "r"(b), "r"(c), "r"(d)
        : "memory");
}

__device__ inline void barrier_init(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Makes initialised barriers visible to the copy engine and to the rest of the cluster.
__device__ inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;\n fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void barrier_arrive(uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives at the barrier with this address in block `block` of the cluster.
__device__ inline void barrier_arrive_at(uint32_t barrier, int block) {
    asm volatile(
        "{ .reg .b32 remote;\n mapa.shared::cluster.u32 remote, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
        "r"(block)
        : "memory");
}

/// Arrives, and keeps the phase open until bulk copies have delivered `bytes`.
__device__ inline void barrier_expect(uint32_t barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

__device__ inline void barrier_wait(uint32_t barrier, int parity) {
    asm volatile(
        "{ .reg .pred done;\n again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
}

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}

/// A copy by the tensor memory accelerator.
__device__ inline void bulk_copy(uint32_t shared, const std::byte* global, int bytes, uint32_t barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            shared),
        "l"(global), "r"(bytes), "r"(barrier)
        : "memory");
}

/// The same, to the same addresses in each block of the cluster that `blocks` has a bit for.
__device__ inline void bulk_multicast(uint32_t shared, const std::byte* global, int bytes, uint32_t barrier,
                                      uint16_t blocks) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1], %2, [%3], %4;" ::"r"(shared),
        "l"(global), "r"(bytes), "r"(barrier), "h"(blocks)
        : "memory");
}

template <int registers>
__device__ inline void release_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}

template <int registers>
__device__ inline void claim_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

__device__ inline void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending_groups>
__device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending_groups) : "memory");
}

/// Stops the compiler from moving reads of the accumulators above a wait.
__device__ inline void pin_registers(int (&sums)[128]) {
#pragma unroll
    for (int& sum : sums) asm volatile("" : "+r"(sum)::"memory");
}

/// The low word of the descriptor of swizzled slices in shared memory. It counts in units of 16 bytes.
__device__ inline uint32_t wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | 1U << 16;
}

/// The high word: the distance between groups of eight rows, and the 128-byte swizzle.
inline constexpr uint32_t wgmma_descriptor_high = 8 * slice_bytes / 16 | 1U << 30;

/// Hides how a value was computed, so that the compiler keeps it in a register rather than computing it
/// again.
__device__ inline uint32_t opaque(uint32_t value) {
    return __shfl_sync(~0U, value, 0);
}

/// The product of 64 queries and 256 rows over one step, added to the sums or replacing them.
template <OperandType type>
__device__ inline void wgmma(int (&sums)[128], uint32_t queries, uint32_t rows, bool add) {
#define KNN_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define KNN_16(i) KNN_4(i), KNN_4(i + 4), KNN_4(i + 8), KNN_4(i + 12)
#define KNN_64(i) KNN_16(i), KNN_16(i + 16), KNN_16(i + 32), KNN_16(i + 48)
#define KNN_TEN(tens)                                                                                    \
    "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, %" #tens \
    "7, %" #tens "8, %" #tens "9, "
    // clang-format off
#define KNN_WGMMA(instruction, modifiers)                                                          \
    asm volatile("{ .reg .pred add;\n .reg .b64 a, b;\n setp.ne.b32 add, %130, 0;\n"               \
                 "mov.b64 a, {%128, %131};\n mov.b64 b, {%129, %131};\n" instruction " {"          \
                 KNN_TEN() KNN_TEN(1) KNN_TEN(2) KNN_TEN(3) KNN_TEN(4) KNN_TEN(5)                  \
                 KNN_TEN(6) KNN_TEN(7) KNN_TEN(8) KNN_TEN(9) KNN_TEN(10) KNN_TEN(11)               \
                 "%120, %121, %122, %123, %124, %125, %126, %127}, a, b, add" modifiers "; }"      \
                 : KNN_64(0), KNN_64(64)                                                           \
                 : "r"(queries), "r"(rows), "r"(static_cast<int>(add)), "n"(wgmma_descriptor_high))
    // clang-format on
    if constexpr (type == OperandType::float16) {
        KNN_WGMMA("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16", ", 1, 1, 0, 0");
    } else {
        KNN_WGMMA("wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8", "");
    }
#undef KNN_WGMMA
#undef KNN_TEN
#undef KNN_64
#undef KNN_16
#undef KNN_4
}

}  // namespace knn::cuda::ptx
