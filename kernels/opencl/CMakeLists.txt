# The kernels' text becomes string literals, so that the program depends on no path.
function(join_kernels variable)
    set(literals "")
    foreach(name IN LISTS ARGN)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${name}")
        file(READ "${name}" text)
        string(APPEND literals "R\"kernels(#line 1 \"${name}\"\n${text})kernels\"\n")
    endforeach()
    set(${variable} "${literals}" PARENT_SCOPE)
endfunction()

join_kernels(FLOAT32_KERNELS layout.cl certificate.cl filter.cl settle.cl)
join_kernels(FLOAT64_KERNELS distance.cl prepare.cl lists.cl shortcuts.cl)
join_kernels(TREE_KERNELS tree.cl)
configure_file(text.cpp.in text.cpp @ONLY)

add_library(knn_opencl_kernels STATIC "${CMAKE_CURRENT_BINARY_DIR}/text.cpp")
target_link_libraries(knn_opencl_kernels PUBLIC knn_options)
knn_layer(knn_opencl_kernels)
