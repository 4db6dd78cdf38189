# Only these two files include MPI. The rest reaches other ranks through a Transport.
find_package(MPI REQUIRED COMPONENTS C)

add_library(knn_mpi_comm STATIC mpi_transport.cpp runtime.cpp)
target_link_libraries(knn_mpi_comm PUBLIC knn_cluster PRIVATE MPI::MPI_C)
target_compile_definitions(knn_mpi_comm PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
