find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# knn_add_test(NAME SOURCES ... LIBRARIES ...): one GoogleTest program, run as one CTest test.
function(knn_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900)
endfunction()

add_library(knn_test_headers INTERFACE)
knn_layer(knn_test_headers)
link_libraries(knn_test_headers)
add_subdirectory(support)

# Optimising the tests' own code takes longer than it saves, except in the two folders that compute.
add_compile_options(-O1)
add_subdirectory(core)
add_subdirectory(backends)

add_compile_options(-O0 -U_FORTIFY_SOURCE)
add_subdirectory(scan)
add_subdirectory(index)
if(KNN_PYTHON_PACKAGE)
    add_subdirectory(python)
endif()
if(NOT KNN_PROGRAM)
    return()
endif()
add_subdirectory(cluster)
add_subdirectory(cli)
add_subdirectory(storage)
add_subdirectory(storage/predict)
add_subdirectory(deployment)

# Other builds compile these. This target only tells clang-tidy how.
file(GLOB linted fuzz/*.cpp ../examples/*.cpp)
find_package(MPI REQUIRED COMPONENTS C)
add_library(knn_linted OBJECT EXCLUDE_FROM_ALL ${linted})
set_target_properties(knn_linted PROPERTIES UNITY_BUILD OFF)
target_link_libraries(knn_linted PRIVATE knn_format_csv knn_numpy knn_format_safetensors knn_format_vectors knn_mpi::distributed)
