get_directory_property(python DIRECTORY ../../python DEFINITION Python_EXECUTABLE)
set(packages "${PROJECT_BINARY_DIR}/python")

function(knn_add_python_test name)
    add_test(NAME python_${name} COMMAND "${python}" -B -m pytest -q ${ARGN})
    set_tests_properties(python_${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "PYTHONPATH=${packages}")
endfunction()

foreach(area IN ITEMS index hosting ranks sklearn gpu_arrays manual)
    knn_add_python_test(${area} "${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py")
endforeach()
