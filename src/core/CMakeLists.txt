knn_require(fmt libfmt-dev fmt 9)
knn_require(OpenMP g++ cxx-compiler COMPONENTS CXX)
find_package(Threads REQUIRED)

add_library(knn_core STATIC
    buffer.cpp
    environment.cpp
    frame.cpp
    lens.cpp
    merge.cpp
    metric.cpp
    question.cpp
    reference.cpp
    rows.cpp
    spill_file.cpp
    strided.cpp
    units.cpp
    validate.cpp)
knn_layer(knn_core)
target_link_libraries(knn_core PUBLIC knn_options knn_public fmt::fmt OpenMP::OpenMP_CXX Threads::Threads)
knn_optimise_when_sanitized(knn_core)
