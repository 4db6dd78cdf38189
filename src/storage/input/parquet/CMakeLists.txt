add_library(knn_format_parquet STATIC chunk.cpp format.cpp pages.cpp)
knn_layer(knn_format_parquet)
target_link_libraries(knn_format_parquet PUBLIC knn_arrow)
