# A project of its own, which needs an installed knn_mpi:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(knn_mpi_examples LANGUAGES CXX)

find_package(knn_mpi CONFIG REQUIRED)

add_executable(nearest nearest.cpp)
target_link_libraries(nearest PRIVATE knn_mpi::index)

if(TARGET knn_mpi::distributed)
    add_executable(particles particles.cpp)
    target_link_libraries(particles PRIVATE knn_mpi::distributed)
endif()
