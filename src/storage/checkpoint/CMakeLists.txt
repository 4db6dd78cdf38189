target_sources(knn_io PRIVATE checkpoint.cpp digest.cpp digest_bytes.cpp fingerprint.cpp search_output.cpp stamps.cpp)
target_link_libraries(knn_io PRIVATE hwy::hwy)
# Highway includes it again for each instruction set.
set_source_files_properties(digest_bytes.cpp TARGET_DIRECTORY knn_io PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
