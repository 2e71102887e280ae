#include "flotilla/runtime/place.h"

#include "flotilla/runtime/cuda/cuda_backend.h"
#include "flotilla/runtime/cuda/gpu_list.h"

namespace flotilla {
namespace {

int first_selected_gpu() {
  const std::vector<int> selected = selected_gpus();
  return selected.empty() ? 0 : selected.front();
}

}  // namespace

CUDAPlace::CUDAPlace() : CUDAPlace(first_selected_gpu()) {}

CUDAPlace::CUDAPlace(int id) : Place(kCudaBackend, id) {
  if (id < 0) fail_argument("GPUs are numbered from 0, so there is no GPU {}", id);
}

}  // namespace flotilla
