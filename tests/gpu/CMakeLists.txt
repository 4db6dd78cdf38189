# The parts of the GPU back ends that the shared suite in tests/backend cannot see.
knn_add_test(gpu_parts_test SOURCES pace_test.cpp LIBRARIES knn_cuda knn_opencl)
if(KNN_HAVE_CUDA)
    target_sources(gpu_parts_test PRIVATE cuda_test.cpp)
    target_link_libraries(gpu_parts_test PRIVATE CUDA::cudart_static)
endif()
if(KNN_OPENCL AND KNN_OPENCL_HEADERS)
    target_sources(gpu_parts_test PRIVATE opencl_test.cpp)
endif()
