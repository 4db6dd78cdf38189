find_package(MPI REQUIRED COMPONENTS C)
add_subdirectory(comm)

knn_add_test(plan_test SOURCES plan_test.cpp work_test.cpp LIBRARIES knn_cluster knn_test_support rapidcheck)

# KNN_TEST_BACKEND=cuda runs these on the GPU.
knn_add_mpi_test(search_test
    SOURCES distributed_test.cpp failures_test.cpp search_test.cpp stopping_test.cpp
    LIBRARIES knn_scenario knn_mpi_transport)
