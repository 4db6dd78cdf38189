list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
knn_require(utf8proc libutf8proc-dev libutf8proc)

# What every format builds on. It knows none of them.
add_library(knn_shard STATIC
    assemble.cpp
    blank_rows.cpp
    candidates.cpp
    columns.cpp
    convert.cpp
    label_shard.cpp
    raw_reader.cpp
    read_options.cpp
    scalar.cpp
    scatter.cpp
    shard_reader.cpp
    source_text.cpp
    sparse.cpp
    unicode.cpp)
knn_layer(knn_shard)
target_link_libraries(knn_shard PUBLIC knn_file PRIVATE utf8proc::utf8proc)
