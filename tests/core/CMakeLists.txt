knn_add_test(core_test
    SOURCES encoding_test.cpp properties_test.cpp reference_test.cpp rounded_rows.cpp rows_test.cpp
    LIBRARIES knn_test_support rapidcheck)
