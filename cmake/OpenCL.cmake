# Looks for OpenCL as KNN_OPENCL asks, and sets KNN_HAVE_OPENCL. Only the headers are needed: the loader is opened at
# run time, so the program also starts on a node without it.
set(KNN_HAVE_OPENCL OFF)
if(NOT KNN_OPENCL)
    return()
endif()

find_path(KNN_OPENCL_HEADERS CL/cl.h PATHS ${CUDAToolkit_INCLUDE_DIRS} DOC "The folder that holds CL/cl.h")
if(KNN_OPENCL_HEADERS)
    set(KNN_HAVE_OPENCL ON)
elseif(KNN_OPENCL STREQUAL "AUTO")
    message(STATUS "No CL/cl.h: building without the OpenCL back end")
else()
    message(FATAL_ERROR "KNN_OPENCL is ON, but there is no CL/cl.h. Install the OpenCL headers "
                        "(opencl-c-headers on Debian), or pass -DKNN_OPENCL=OFF.")
endif()
