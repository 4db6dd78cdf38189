# The installed headers. Every layer may include them.
add_library(knn_public INTERFACE)
knn_layer(knn_public knn)
