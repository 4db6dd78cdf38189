add_library(knn_opencl STATIC options.cpp)
knn_layer(knn_opencl)
target_link_libraries(knn_opencl PUBLIC knn_scan)

if(NOT KNN_HAVE_OPENCL)
    target_sources(knn_opencl PRIVATE absent.cpp)
    return()
endif()

target_sources(knn_opencl PRIVATE
    api.cpp
    channel.cpp
    diagnosis.cpp
    filtering_device.cpp
    float32_device.cpp
    float64_device.cpp
    gpu.cpp
    opencl_backend.cpp
    survey.cpp
    tree_engine.cpp)
target_include_directories(knn_opencl SYSTEM PUBLIC "${KNN_OPENCL_HEADERS}")
target_link_libraries(knn_opencl PRIVATE knn_opencl_kernels ${CMAKE_DL_LIBS})
