# knn_require(NAME DEBIAN CONDA [ARGUMENT...]): find_package(NAME ARGUMENT...), or an error that says how to get it.
macro(knn_require name debian conda)
    find_package(${name} ${ARGN} QUIET)
    if(NOT ${name}_FOUND)
        message(FATAL_ERROR "The build needs ${name}, and found none that will do (${ARGN}). Install it with\n"
                            "  apt install ${debian}\n"
                            "or, with no root,\n"
                            "  conda install -c conda-forge ${conda}\n"
                            "If it is already installed, add its prefix to the variable CMAKE_PREFIX_PATH.")
    endif()
endmacro()
