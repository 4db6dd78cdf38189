add_library(knn_predict STATIC classes.cpp group_labels.cpp predict.cpp vote.cpp)
target_link_libraries(knn_predict PUBLIC knn_io)
knn_layer(knn_predict)
