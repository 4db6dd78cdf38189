find_package(ZLIB REQUIRED)
find_package(hwy 1.0.3 REQUIRED)

# Each sees only some of those before it.
add_subdirectory(file)
add_subdirectory(shard)
add_subdirectory(hdf5)
add_subdirectory(numpy)
if(KNN_HAVE_ARROW)
    add_subdirectory(arrow)
endif()
add_subdirectory(input)

# What the program writes, and reads back.
add_library(knn_io STATIC
    result/array_writer.cpp
    result/result_header.cpp
    result/result_layout.cpp
    result/result_reader.cpp
    result/result_writer.cpp
    result/shard_writer.cpp)
knn_layer(knn_io checkpoint export result snapshot hdf5/versions.hpp)
target_link_libraries(knn_io PUBLIC knn_input PRIVATE knn_hdf5 ZLIB::ZLIB)

add_subdirectory(export)
add_subdirectory(checkpoint)
add_subdirectory(predict)
add_subdirectory(snapshot)
