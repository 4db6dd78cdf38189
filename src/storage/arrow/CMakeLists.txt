# Tables in Arrow's types, for the two formats that hold them.
add_library(knn_arrow STATIC column.cpp memory.cpp shards.cpp)
knn_layer(knn_arrow)
target_link_libraries(knn_arrow PUBLIC knn_shard knn::ARROW)
