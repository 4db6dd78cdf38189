# What the kernels of several back ends share, and the drivers in src/scan with them.
add_library(knn_kernels INTERFACE)
knn_layer(knn_kernels filter tree)
target_link_libraries(knn_kernels INTERFACE knn_core)

add_subdirectory(cpu)
if(KNN_HAVE_CUDA)
    add_subdirectory(cuda)
endif()
if(KNN_HAVE_OPENCL)
    add_subdirectory(opencl)
endif()
