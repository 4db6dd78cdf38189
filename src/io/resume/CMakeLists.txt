target_sources(knn_io PRIVATE checkpoint.cpp fingerprint.cpp search_output.cpp)
