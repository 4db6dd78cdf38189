add_library(knn_opencl STATIC options.cpp)
target_link_libraries(knn_opencl PUBLIC knn_core)

# Only the headers are needed: the loader is opened at run time, so the program also starts on a node without it.
if(KNN_OPENCL)
    find_path(KNN_OPENCL_HEADERS CL/cl.h PATHS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder that holds CL/cl.h")
endif()
if(NOT KNN_OPENCL OR NOT KNN_OPENCL_HEADERS)
    if(KNN_OPENCL AND NOT KNN_OPENCL STREQUAL "AUTO")
        message(FATAL_ERROR "KNN_OPENCL is ON, but there is no CL/cl.h. Install the OpenCL headers "
                            "(opencl-c-headers on Debian), or pass -DKNN_OPENCL=OFF.")
    endif()
    message(STATUS "Building without the OpenCL back end")
    target_sources(knn_opencl PRIVATE absent.cpp)
    return()
endif()

add_subdirectory("${PROJECT_SOURCE_DIR}/kernels/opencl" kernels)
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
target_link_libraries(knn_opencl PRIVATE knn_opencl_kernels knn_cpu knn_device ${CMAKE_DL_LIBS})
