# knn_options: what every target of the project is compiled with.
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if("${CMAKE_CXX_FLAGS} ${CMAKE_CUDA_FLAGS}" MATCHES "fast[-_]math|-Ofast")
    message(FATAL_ERROR "Fast math changes the distances. Remove it from CXXFLAGS and CUDAFLAGS.")
endif()

add_library(knn_options INTERFACE)
target_compile_features(knn_options INTERFACE cxx_std_20)
target_compile_definitions(knn_options INTERFACE KNN_HAVE_CUDA=$<BOOL:${KNN_HAVE_CUDA}>)

# The distance is one fixed sequence of roundings, so no compiler may fuse a multiply with an add.
# CMake before 3.25.2 cannot ask nvcc for C++20, hence the explicit flag.
target_compile_options(knn_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--fmad=false;--expt-relaxed-constexpr;-Xcompiler=-ffp-contract=off>")

if(KNN_WERROR)
    target_compile_options(knn_options INTERFACE
        "$<$<COMPILE_LANGUAGE:CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()

if(KNN_SANITIZE OR KNN_SANITIZE_THREADS)
    set(sanitizers "-fsanitize=$<IF:$<BOOL:${KNN_SANITIZE}>,address$<COMMA>undefined,thread>" -fno-sanitize-recover=all)
    target_compile_options(knn_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers}>")
    target_link_options(knn_options INTERFACE ${sanitizers})
endif()

# knn_optimise_when_sanitized(TARGET): for the loops in which tests spend their time. The sanitize preset inlines
# nothing, which builds quickly, but runs these several times slower.
function(knn_optimise_when_sanitized target)
    if(KNN_SANITIZE)
        target_compile_options(${target} PRIVATE -O1)
    endif()
endfunction()
