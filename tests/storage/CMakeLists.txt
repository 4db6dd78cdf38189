knn_add_test(io_test
    SOURCES checkpoint_test.cpp digest_test.cpp files.cpp label_test.cpp listing_test.cpp missing_test.cpp reading_test.cpp relay_test.cpp result_test.cpp storage_test.cpp
    LIBRARIES knn_io knn_format_hdf5)
target_compile_definitions(io_test PRIVATE KNN_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
