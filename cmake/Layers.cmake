# No target has the source tree on its include path. Each sees only its own folder and those of the targets
# that it links, so including a later layer, or a sibling, fails to compile.

# knn_layer(TARGET [PATH...]): lets the target, and those that link it, include the headers of the current folder,
# or these files and folders in it. A header's name is its path from src/ or, outside that, from the top.
function(knn_layer target)
    set(root "${PROJECT_BINARY_DIR}/layers/${target}")
    set(paths ${ARGN})
    if(NOT paths)
        set(paths .)
    endif()
    file(REMOVE_RECURSE "${root}")
    foreach(path IN LISTS paths)
        get_filename_component(path "${path}" ABSOLUTE)
        file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}" "${path}")
        string(REGEX REPLACE "^(src|include)/" "" name "${name}")
        get_filename_component(folder "${root}/${name}" DIRECTORY)
        file(MAKE_DIRECTORY "${folder}")
        file(CREATE_LINK "${path}" "${root}/${name}" SYMBOLIC)
    endforeach()
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "INTERFACE_LIBRARY")
        target_include_directories(${target} INTERFACE "${root}")
    else()
        target_include_directories(${target} PUBLIC "${root}")
    endif()
endfunction()
