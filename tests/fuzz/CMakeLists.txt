if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "KNN_FUZZ needs libFuzzer. Configure a new build folder with CXX=clang++.")
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
# Every format builds on this target, and so gets the options too.
target_compile_options(knn_file PUBLIC -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(knn_file INTERFACE ${sanitizers})

add_library(knn_fuzz_headers INTERFACE)
knn_layer(knn_fuzz_headers)

add_custom_target(fuzzers)
foreach(parser IN ITEMS csv npy safetensors sources vectors)
    add_executable(fuzz_${parser} ${parser}.cpp)
    target_link_libraries(fuzz_${parser} PRIVATE knn_format_csv knn_numpy knn_format_safetensors knn_format_vectors knn_fuzz_headers)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${parser})
endforeach()
