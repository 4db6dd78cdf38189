#pragma once

// Marks a function that host code and CUDA kernels share.
#ifdef __CUDACC__
#define KNN_HOST_DEVICE __host__ __device__
#else
#define KNN_HOST_DEVICE
#endif
