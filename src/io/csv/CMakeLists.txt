target_sources(knn_parsers PRIVATE layout.cpp records.cpp sample.cpp table.cpp text.cpp)
target_sources(knn_io PRIVATE format.cpp reader.cpp)
