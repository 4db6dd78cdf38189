# The table of formats. Each is a folder, which makes the target knn_format_NAME and defines
# `Format knn::NAME_format()` (storage/shard/format.hpp).
set(formats hdf5 npy vectors safetensors csv)
if(KNN_HAVE_LIBZIP)
    list(APPEND formats npz)
endif()
if(KNN_HAVE_CFITSIO)
    list(APPEND formats fits)
endif()
if(KNN_HAVE_ARROW)
    list(APPEND formats parquet arrow)
endif()

add_library(knn_input STATIC
    catalogue.cpp
    folder.cpp
    foreign.cpp
    formats.cpp
    label_source.cpp
    listing.cpp
    matching.cpp
    numbering.cpp
    shard_source.cpp)
knn_layer(knn_input catalogue.hpp folder.hpp formats.hpp label_source.hpp listing.hpp numbering.hpp shard_source.hpp)
target_link_libraries(knn_input PUBLIC knn_shard)

# A format sees neither this folder's headers nor another format's, and this folder sees none of theirs.
foreach(format IN LISTS formats)
    add_subdirectory(${format})
    target_link_libraries(knn_input INTERFACE $<LINK_ONLY:knn_format_${format}>)
endforeach()
list(TRANSFORM formats APPEND _format)
list(JOIN formats , describers)
target_compile_definitions(knn_input PRIVATE KNN_FORMATS=${describers})
