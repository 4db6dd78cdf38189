# The extension module. In the build folder, python/ holds a package that can be imported.
knn_require(Python python3-dev python
    3.10 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no nanobind. Install it: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS arrays.cpp module.cpp transport.cpp)
knn_layer(_native arrays.hpp transport.hpp)
target_link_libraries(_native PRIVATE knn_cluster)
target_compile_definitions(_native PRIVATE KNN_VERSION="${PROJECT_VERSION}")
# Its static CUDA runtime must not be confused with the one that torch or CuPy loads.
target_link_options(_native PRIVATE "LINKER:--exclude-libs,ALL")

set(package "${CMAKE_CURRENT_BINARY_DIR}/knn_mpi")
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH_USE_LINK_PATH TRUE)
file(GLOB modules RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/knn_mpi" CONFIGURE_DEPENDS knn_mpi/*.py)
file(MAKE_DIRECTORY "${package}")
foreach(module IN LISTS modules)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/knn_mpi/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

install(TARGETS _native LIBRARY DESTINATION knn_mpi COMPONENT python EXCLUDE_FROM_ALL)
