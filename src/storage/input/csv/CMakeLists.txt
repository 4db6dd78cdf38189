# Part of glibc, but a library of its own in a conda environment.
find_package(Iconv REQUIRED)
target_link_libraries(knn_parsers PRIVATE Iconv::Iconv)
target_sources(knn_parsers PRIVATE layout.cpp records.cpp sample.cpp table.cpp)
target_sources(knn_io PRIVATE format.cpp)
