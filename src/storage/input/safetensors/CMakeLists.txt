find_package(nlohmann_json 3.9 REQUIRED)

add_library(knn_format_safetensors STATIC format.cpp header.cpp)
knn_layer(knn_format_safetensors)
target_link_libraries(knn_format_safetensors PUBLIC knn_shard PRIVATE nlohmann_json::nlohmann_json)
