add_library(knn_scan STATIC
    collector.cpp
    copies.cpp
    filter/device_backend.cpp
    filter/quick_sweep.cpp
    filter/sweep.cpp
    filter/sweep_shortcuts.cpp
    filter/uploader.cpp
    pair_store.cpp
    residence.cpp
    tree/device_engine.cpp
    tree/device_gathering.cpp
    tree/host_engine.cpp
    tree/host_order.cpp
    tree/sampling.cpp
    tree/tree_backend.cpp)
knn_layer(knn_scan)
target_link_libraries(knn_scan PUBLIC knn_kernels knn_cpu_kernels)
knn_optimise_when_sanitized(knn_scan)
