# NumPy's arrays, for the two formats that hold them.
add_library(knn_numpy STATIC array.cpp header.cpp)
knn_layer(knn_numpy)
target_link_libraries(knn_numpy PUBLIC knn_shard)
