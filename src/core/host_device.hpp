#pragma once

// Marks a function that host code and CUDA kernels share.
#ifdef __CUDACC__
#define KNN_HOST_DEVICE __host__ __device__
#else
#define KNN_HOST_DEVICE
#endif

// An array stays in a GPU's registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define KNN_UNROLL_ON_DEVICE _Pragma("unroll")
#else
#define KNN_UNROLL_ON_DEVICE
#endif
