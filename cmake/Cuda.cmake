# Enables CUDA as KNN_CUDA asks, and sets KNN_HAVE_CUDA.
set(KNN_HAVE_CUDA OFF)
if(NOT KNN_CUDA)
    return()
endif()

include(CheckLanguage)
check_language(CUDA)
find_package(CUDAToolkit 12 QUIET)
if(NOT CMAKE_CUDA_COMPILER OR NOT CUDAToolkit_FOUND)
    if(NOT KNN_CUDA STREQUAL "AUTO")
        message(FATAL_ERROR "KNN_CUDA is ON, but there is no working nvcc of CUDA 12 or later. "
                            "Put it on PATH (module load cuda), or pass -DKNN_CUDA=OFF.")
    endif()
    message(STATUS "No nvcc of CUDA 12 or later: building without the CUDA back end")
    return()
endif()

# Machine code for each generation, and PTX that the driver compiles for any other from Hopper on.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(architectures 75-real 80-real 90)
    if(CUDAToolkit_VERSION VERSION_LESS 13)
        list(PREPEND architectures 70-real)
    endif()
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
        list(APPEND architectures 100-real 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to compile for")
endif()

enable_language(CUDA)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(KNN_HAVE_CUDA ON)
