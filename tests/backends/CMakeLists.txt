knn_add_test(backend_test
    SOURCES answers_test.cpp backends.cpp contract_test.cpp cpu_test.cpp hamming_test.cpp harness.cpp
        host_executor.cpp mirror_test.cpp questions_test.cpp sketch_test.cpp shortcuts_test.cpp tour_test.cpp tree_test.cpp
    LIBRARIES knn_index knn_scenario)
# The tests run more threads than a small machine has cores, where spinning only delays the others.
set_property(TEST backend_test APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)

# Sanitized, the whole suite takes many minutes. The default variant runs all of it, and the others the tour
# and the tests of streaming and of invalid rows.
if(KNN_SANITIZE)
    set_property(TEST backend_test APPEND PROPERTY ENVIRONMENT
        "GTEST_FILTER=Cpu*:*/cpu_auto:*.Tour*:*.Streaming/*:*.AnyChunkSize/*:*.InvalidRowsAreNamed/*:TreeTest.Edges*")
endif()

# The parts of the GPU back ends that the shared suite cannot see.
set(parts "")
if(KNN_HAVE_CUDA)
    list(APPEND parts cuda_test.cpp)
endif()
if(KNN_HAVE_OPENCL)
    list(APPEND parts opencl_test.cpp)
endif()
if(parts)
    knn_add_test(gpu_parts_test SOURCES ${parts} LIBRARIES knn_cuda knn_opencl $<TARGET_NAME_IF_EXISTS:knn_cuda_kernels>)
endif()
