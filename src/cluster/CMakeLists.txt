add_library(knn_cluster STATIC
    block_engine.cpp
    block_plan.cpp
    blocks.cpp
    checkpoints.cpp
    comm/group.cpp
    cost_model.cpp
    delivery.cpp
    division.cpp
    journey.cpp
    leg_progress.cpp
    list_exchange.cpp
    lookout.cpp
    pipeline.cpp
    placement.cpp
    plan.cpp
    rank_planner.cpp
    sample.cpp
    scan_queue.cpp
    search.cpp
    spread_engine.cpp
    step_buffers.cpp
    steps.cpp
    work.cpp)
knn_layer(knn_cluster)
target_link_libraries(knn_cluster PUBLIC knn_index)
