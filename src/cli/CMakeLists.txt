find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)

# The parts that need no ranks, files or devices, and have unit tests.
add_library(knn_cli_text STATIC progress.cpp values.cpp)
knn_layer(knn_cli_text)
target_link_libraries(knn_cli_text PUBLIC knn_core)

add_executable(knn_mpi
    about.cpp
    commands.cpp
    comparison.cpp
    config.cpp
    console.cpp
    devices.cpp
    export.cpp
    generate.cpp
    groups.cpp
    inputs.cpp
    inspect.cpp
    job_inputs.cpp
    job_output.cpp
    known_inputs.cpp
    main.cpp
    options.cpp
    parser.cpp
    plan_text.cpp
    planned_job.cpp
    predict.cpp
    question_text.cpp
    ranks.cpp
    recompute.cpp
    report.cpp
    search.cpp
    search_options.cpp
    self_check.cpp
    shared_output.cpp
    signals.cpp
    synthetic.cpp
    verify.cpp
    write_shard.cpp)
target_compile_definitions(knn_mpi PRIVATE KNN_VERSION="${PROJECT_VERSION}")
target_link_libraries(knn_mpi PRIVATE knn_cli_text knn_io knn_predict knn_mpi_comm CLI11::CLI11 nlohmann_json::nlohmann_json)
# Its headers alone: in some packages the target is a shared library, which every node would then need.
target_include_directories(knn_mpi SYSTEM PRIVATE $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)

# These are mostly library templates that run once: optimising them only lengthens the build.
set_source_files_properties(config.cpp parser.cpp report.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>;$<$<BOOL:${KNN_SANITIZE}>:-O0>")
