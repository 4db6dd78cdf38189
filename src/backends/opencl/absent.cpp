// The OpenCL back end's face in a build without OpenCL.

#include "backends/opencl/opencl_backend.hpp"
#include "core/error.hpp"

namespace knn {
namespace {

constexpr const char* obstacle =
    "this build has no OpenCL back end. Install the OpenCL headers and build again with -DKNN_OPENCL=ON.";

}  // namespace

Survey survey_opencl() {
    return {{}, obstacle};
}

std::string opencl_build_description() {
    return {};
}

std::unique_ptr<Backend> make_opencl_backend(int /*device_index*/, int /*threads*/,
                                             OpenclOptions /*options*/) {
    throw Error(obstacle);
}

}  // namespace knn
