#include "flotilla/runtime/cuda/cuda_driver.h"

namespace flotilla {
namespace {

__global__ void do_nothing() {}

}  // namespace

void launch_probe_kernel() { do_nothing<<<1, 1>>>(); }

}  // namespace flotilla
