add_library(knn_predict STATIC classes.cpp predict.cpp row_store.cpp vote.cpp)
target_link_libraries(knn_predict PUBLIC knn_io)
knn_layer(knn_predict)
