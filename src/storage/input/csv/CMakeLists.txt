# Part of glibc, but a library of its own in a conda environment.
find_package(Iconv REQUIRED)

add_library(knn_format_csv STATIC format.cpp layout.cpp preamble.cpp records.cpp sample.cpp table.cpp)
knn_layer(knn_format_csv)
target_link_libraries(knn_format_csv PUBLIC knn_shard PRIVATE Iconv::Iconv)
