# Only these files include MPI. The rest reaches other ranks through a Transport.
find_package(MPI REQUIRED COMPONENTS C)

add_library(knn_mpi_transport STATIC distributed.cpp mpi_transport.cpp)
target_link_libraries(knn_mpi_transport PUBLIC knn_cluster MPI::MPI_C)
target_compile_definitions(knn_mpi_transport PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

# Starting and ending MPI, which only the program does.
add_library(knn_mpi_comm STATIC runtime.cpp)
target_link_libraries(knn_mpi_comm PUBLIC knn_cluster PRIVATE knn_mpi_transport)
