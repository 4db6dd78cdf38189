knn_add_test(search_parts_test
    SOURCES binding_test.cpp chunk_stream_test.cpp plan_test.cpp resources_test.cpp work_test.cpp
    LIBRARIES knn_search knn_test_support rapidcheck)

# KNN_TEST_BACKEND=cuda runs these on the GPU.
knn_add_mpi_test(search_test
    SOURCES failures_test.cpp search_test.cpp stopping_test.cpp
    LIBRARIES knn_search knn_test_support)
