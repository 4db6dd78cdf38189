knn_add_test(cli_text_test SOURCES text_test.cpp LIBRARIES knn_cli_text)

add_library(knn_fault_shim MODULE fault_shim.cpp)
target_link_libraries(knn_fault_shim PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(knn_fault_shim PRIVATE cxx_std_20)

# The first python3 on PATH may be pyenv's or conda's, without the system's modules.
set(KNN_PYTHON "" CACHE FILEPATH "Python with pytest, numpy and h5py, for the command-line tests")
set(python "")
foreach(candidate IN ITEMS ${KNN_PYTHON} python3 /usr/bin/python3)
    execute_process(COMMAND "${candidate}" -c "import h5py, numpy, pytest"
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(status EQUAL 0)
        set(python "${candidate}")
        break()
    endif()
endforeach()
if(NOT python)
    message(WARNING "No Python has pytest, numpy and h5py, so the command-line tests are disabled. Set KNN_PYTHON.")
endif()

find_package(MPI REQUIRED COMPONENTS C)
set(areas commands usage sources dialects incomplete csv search ranges box methods questions question_mixes
          resume changes faults other_files errors export predict opencl containers tables buckets relay tournament)
if(KNN_HAVE_ARROW)
    list(APPEND areas arrow)
endif()
if(KNN_HAVE_CFITSIO)
    list(APPEND areas fits)
endif()
# These test scripts, docs and what a killed process leaves behind, where a sanitizer has little to find.
if(NOT KNN_SANITIZE)
    list(APPEND areas kills scripts scaling results_page questions_page tables_page)
endif()
foreach(area IN LISTS areas)
    add_test(NAME cli_${area} COMMAND "${python}" -B -m pytest -q "${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py")
    set_tests_properties(cli_${area} PROPERTIES TIMEOUT 900)
    set_property(TEST cli_${area} PROPERTY ENVIRONMENT
        "KNN_MPI=$<TARGET_FILE:knn_mpi>"
        "KNN_TEST_SHIM=$<TARGET_FILE:knn_fault_shim>"
        "KNN_TEST_MPIEXEC=${MPIEXEC_EXECUTABLE}"
        "KNN_TEST_LZF=$<BOOL:${liblzf_DIR}>"
        "KNN_TEST_SANITIZED=$<BOOL:${KNN_SANITIZE}>")
    if(KNN_BUNDLED_LIBRARIES)
        set_property(TEST cli_${area} PROPERTY ENVIRONMENT_MODIFICATION "PYTHONPATH=path_list_append:${KNN_PYARROW}/..")
    elseif(area STREQUAL "arrow")
        # The library may have come without pyarrow, and pytest then finds no test.
        set_tests_properties(cli_arrow PROPERTIES SKIP_RETURN_CODE 5)
    endif()
    if(NOT python)
        set_tests_properties(cli_${area} PROPERTIES DISABLED TRUE)
    endif()
endforeach()
