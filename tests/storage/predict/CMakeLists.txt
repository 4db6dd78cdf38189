knn_add_test(predict_test SOURCES classes_test.cpp predict_test.cpp LIBRARIES knn_predict knn_test_support)
