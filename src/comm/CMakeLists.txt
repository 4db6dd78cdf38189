find_package(MPI REQUIRED COMPONENTS C)

add_library(knn_comm STATIC group.cpp runtime.cpp transfers.cpp)
target_link_libraries(knn_comm PUBLIC knn_core PRIVATE MPI::MPI_C)
target_compile_definitions(knn_comm PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
