add_library(knn_mpi_test_main STATIC mpi_test_main.cpp)
target_link_libraries(knn_mpi_test_main PUBLIC knn_mpi_comm GTest::gmock)

# knn_add_mpi_test(NAME SOURCES ... LIBRARIES ... ENVIRONMENT ...): one GoogleTest program, run with no launcher and
# on 1, 2, 3 and 8 ranks, however few the cores. Sanitized, it runs with no launcher and on 3.
function(knn_add_mpi_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;ENVIRONMENT")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} knn_mpi_test_main)

    set(environment ${arg_ENVIRONMENT}
        OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_COMPONENTS=-opencl OMP_WAIT_POLICY=passive
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
    add_test(NAME ${name}_alone COMMAND ${name})
    set_tests_properties(${name}_alone PROPERTIES ENVIRONMENT "${environment};KNN_TEST_RANKS=0" TIMEOUT 600)

    # MPI_Init leaks, from plugins that are gone by the time of the report. The run above checks for our own leaks.
    list(APPEND environment LSAN_OPTIONS=detect_leaks=0)
    set(rank_counts 1 2 3 8)
    if(KNN_SANITIZE)
        set(rank_counts 3)
    endif()
    foreach(ranks IN LISTS rank_counts)
        add_test(NAME ${name}_on_${ranks}
            COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS}
                $<TARGET_FILE:${name}> ${MPIEXEC_POSTFLAGS})
        set_tests_properties(${name}_on_${ranks} PROPERTIES
            ENVIRONMENT "${environment};KNN_TEST_RANKS=${ranks}" PROCESSORS ${ranks} TIMEOUT 600)
    endforeach()
endfunction()

knn_add_mpi_test(group_test SOURCES group_test.cpp ENVIRONMENT CUDA_VISIBLE_DEVICES=MIG-0,MIG-1,MIG-2)
