# KNN_TEST_BACKEND=cuda runs these on the GPU.
knn_add_test(index_test
    SOURCES binding_test.cpp chunk_stream_test.cpp hosting_test.cpp index_test.cpp questions_test.cpp resources_test.cpp sizing_test.cpp
    LIBRARIES knn_index knn_scenario rapidcheck)
