add_library(knn_file STATIC file.cpp file_watch.cpp inflater.cpp natural_order.cpp output_path.cpp partial_file.cpp writable_file.cpp)
knn_layer(knn_file)
target_link_libraries(knn_file PUBLIC knn_core PRIVATE ZLIB::ZLIB)
