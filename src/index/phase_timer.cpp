#include "index/phase_timer.hpp"

#if KNN_HAVE_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

namespace knn {

PhaseTimer::PhaseTimer([[maybe_unused]] const char* name, double* seconds) : seconds_(seconds) {
#if KNN_HAVE_CUDA
    nvtxRangePushA(name);
#endif
}

PhaseTimer::~PhaseTimer() {
#if KNN_HAVE_CUDA
    nvtxRangePop();
#endif
    if (seconds_ != nullptr) *seconds_ += watch_.seconds();
}

}  // namespace knn
