add_library(knn_search STATIC
    binding.cpp
    chunk_stream.cpp
    cost_model.cpp
    division.cpp
    list_exchange.cpp
    lookout.cpp
    phase_timer.cpp
    pipeline.cpp
    placement.cpp
    plan.cpp
    rank_planner.cpp
    resources.cpp
    sample.cpp
    search.cpp
    sharing.cpp
    steps.cpp
    work.cpp
    worker.cpp)
target_link_libraries(knn_search PUBLIC knn_comm knn_cpu knn_cuda knn_opencl)

if(KNN_HAVE_CUDA)
    # NVTX is header-only, and loads a profiler's library only when there is one.
    target_include_directories(knn_search SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    target_link_libraries(knn_search PRIVATE ${CMAKE_DL_LIBS})
endif()
