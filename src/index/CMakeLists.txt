add_library(knn_index STATIC
    arrangement.cpp
    binding.cpp
    chunk_stream.cpp
    engine.cpp
    index.cpp
    own_rows.cpp
    phase_timer.cpp
    resident_rows.cpp
    resources.cpp
    scanner.cpp
    sharing.cpp
    site.cpp
    sizing.cpp
    table.cpp
    worker.cpp)
knn_layer(knn_index)
target_link_libraries(knn_index PUBLIC knn_cpu knn_cuda knn_opencl)

if(KNN_HAVE_CUDA)
    # NVTX is header-only, and loads a profiler's library only when there is one.
    target_include_directories(knn_index SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    target_link_libraries(knn_index PRIVATE ${CMAKE_DL_LIBS})
endif()
