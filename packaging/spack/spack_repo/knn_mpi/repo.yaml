repo:
  namespace: knn_mpi
  api: v2.0
