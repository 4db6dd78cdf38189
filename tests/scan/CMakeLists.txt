knn_add_test(scan_test SOURCES pace_test.cpp LIBRARIES knn_opencl)
