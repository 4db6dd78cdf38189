cmake_minimum_required(VERSION 3.22)
project(knn_mpi VERSION 0.1.0 DESCRIPTION "Exact k-nearest-neighbour search for HPC clusters" LANGUAGES C CXX)

set(KNN_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set_property(CACHE KNN_CUDA PROPERTY STRINGS AUTO ON OFF)
set(KNN_OPENCL AUTO CACHE STRING "Build the OpenCL back end: AUTO, ON or OFF")
set_property(CACHE KNN_OPENCL PROPERTY STRINGS AUTO ON OFF)
option(KNN_PROGRAM "Build the program and the distributed library (needs MPI and HDF5)" ON)
option(KNN_TESTS "Build the tests (needs GoogleTest and RapidCheck)" OFF)
option(KNN_FUZZ "Build the fuzzers for the parsers (needs Clang)" OFF)
option(KNN_WERROR "Treat compiler warnings as errors" OFF)
option(KNN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KNN_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Most of a file's compile time goes to the headers and templates that all share. Names in anonymous namespaces
# must therefore be unique within a target.
option(CMAKE_UNITY_BUILD "Compile several files at once, which makes a whole build several times quicker" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20 CACHE STRING "How many files are compiled at once")

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/OpenCL.cmake)
include(cmake/CompileOptions.cmake)
include(cmake/Layers.cmake)

# Each layer sees only some of those before it.
add_subdirectory(include)
add_subdirectory(src/core)
add_subdirectory(kernels)
add_subdirectory(src/scan)
add_subdirectory(src/backends/cpu)
add_subdirectory(src/backends/cuda)
add_subdirectory(src/backends/opencl)
add_subdirectory(src/index)
add_subdirectory(src/cluster)
if(KNN_PROGRAM)
    add_subdirectory(src/cluster/comm)
    add_subdirectory(src/io)
    add_subdirectory(src/predict)
    add_subdirectory(src/cli)
endif()
add_subdirectory(src/library)

include(cmake/Install.cmake)
include(cmake/Packages.cmake)

if(KNN_FUZZ)
    add_subdirectory(tests/fuzz)
endif()

if(KNN_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
