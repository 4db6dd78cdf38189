# These test scripts and packaging, in which a sanitizer has nothing to find.
if(KNN_SANITIZE)
    return()
endif()

find_package(MPI REQUIRED COMPONENTS C)
get_directory_property(python DIRECTORY ../cli DEFINITION python)

# knn_add_deployment_test(AREA [WRAPPER...]): test_AREA.py. Exit code 77 says that this machine cannot run it.
function(knn_add_deployment_test area)
    add_test(NAME deployment_${area}
        COMMAND ${ARGN} "${python}" -B -m pytest -q "${CMAKE_CURRENT_SOURCE_DIR}/test_${area}.py")
    set_tests_properties(deployment_${area} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS deployment)
    set_property(TEST deployment_${area} PROPERTY ENVIRONMENT
        "KNN_MPI=$<TARGET_FILE:knn_mpi>"
        "KNN_TEST_SHIM=$<TARGET_FILE:knn_fault_shim>"
        "KNN_TEST_MPIEXEC=${MPIEXEC_EXECUTABLE}"
        "KNN_TEST_BUILD=${PROJECT_BINARY_DIR}"
        "KNN_TEST_CMAKE=${CMAKE_COMMAND}")
    if(NOT python)
        set_tests_properties(deployment_${area} PROPERTIES DISABLED TRUE)
    endif()
endfunction()

knn_add_deployment_test(batch_script)
knn_add_deployment_test(slurm "${PROJECT_SOURCE_DIR}/scripts/private_slurm.sh")
knn_add_deployment_test(slurm_without_gpus "${PROJECT_SOURCE_DIR}/scripts/private_slurm.sh" --gpus 0)
knn_add_deployment_test(install)
knn_add_deployment_test(modules)
set_tests_properties(deployment_install deployment_modules PROPERTIES RESOURCE_LOCK installation)
