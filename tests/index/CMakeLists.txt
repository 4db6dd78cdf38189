knn_add_test(index_test
    SOURCES binding_test.cpp chunk_stream_test.cpp resources_test.cpp
    LIBRARIES knn_index knn_test_support)
