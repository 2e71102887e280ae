#include "flotilla/runtime/cuda/cuda_driver.h"

#include <absl/cleanup/cleanup.h>
#include <array>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/cuda/cublas.h"
#include "flotilla/runtime/cuda/cuda_backend.h"
#include "flotilla/runtime/device/accelerator.h"

namespace flotilla {
namespace {

// A thread that waits for such an event sleeps. One that waited for a stream would spin, and take a
// core from the threads that parse and from the servers.
cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
             "cudaEventCreate");
  return event;
}

// The CUDA runtime also keeps each failure for cudaGetLastError, where the next launch would find
// it and take it for its own.
void forget_last_error() { static_cast<void>(cudaGetLastError()); }

// The Driver of one NVIDIA GPU. Its streams and events last as long as the process.
class CudaDriver : public Driver {
 public:
  explicit CudaDriver(int index) : index_(index) {
    select();
    check_cuda(cudaGetDeviceProperties(&properties_, index), "cudaGetDeviceProperties");
    for (cudaStream_t& stream : streams_)
      check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    for (cudaEvent_t& event : events_) event = new_event();
    cublas_ = std::make_unique<Cublas>(stream(Queue::kCompute));
  }

  cudaStream_t stream(Queue queue) const {
    select();
    return streams_[static_cast<int>(queue)];
  }

  std::string name() const override {
    return fmt::format("GPU {} ({})", index_, static_cast<const char*>(properties_.name));
  }

  std::byte* allocate(Memory memory, size_t bytes) override {
    select();
    void* address = nullptr;
    const bool is_pinned = memory == Memory::kPinned;
    const cudaError_t status =
        is_pinned ? cudaMallocHost(&address, bytes) : cudaMalloc(&address, bytes);
    if (status == cudaErrorMemoryAllocation) {
      forget_last_error();
      return nullptr;
    }
    check_cuda(status, is_pinned ? "cudaMallocHost" : "cudaMalloc");
    return static_cast<std::byte*>(address);
  }

  void release(Memory memory, std::byte* address) override {
    select();
    check_cuda(memory == Memory::kPinned ? cudaFreeHost(address) : cudaFree(address), "cudaFree");
  }

  void copy(Queue queue, std::byte* to, const std::byte* from, size_t bytes) override {
    cudaMemcpyKind kind = cudaMemcpyDeviceToDevice;
    if (queue == Queue::kUpload) kind = cudaMemcpyHostToDevice;
    if (queue == Queue::kDownload) kind = cudaMemcpyDeviceToHost;
    check_cuda(cudaMemcpyAsync(to, from, bytes, kind, stream(queue)), "cudaMemcpyAsync");
  }

  void multiply(Arithmetic arithmetic, const BlasProduct& product) override {
    select();
    cublas_->multiply(arithmetic, product);
  }

  bool multiplies_bfloat16() const override { return properties_.major >= 8; }

  // If another thread records the same event between the two calls, `later` only waits for more
  // work.
  void order(Queue later, Queue earlier) override {
    cudaEvent_t event = events_[kEvents + static_cast<int>(earlier)];
    check_cuda(cudaEventRecord(event, stream(earlier)), "cudaEventRecord");
    check_cuda(cudaStreamWaitEvent(stream(later), event, 0), "cudaStreamWaitEvent");
  }

  void finish(Queue queue) override {
    cudaStream_t queued = stream(queue);
    cudaEvent_t end = new_event();
    const absl::Cleanup destroy = [end] { cudaEventDestroy(end); };
    check_cuda(cudaEventRecord(end, queued), "cudaEventRecord");
    check_cuda(cudaEventSynchronize(end), "cudaEventSynchronize");
  }

  void wait_for_event(int event) override {
    check_cuda(cudaEventSynchronize(events_[event]), "cudaEventSynchronize");
  }

  void record_event(int event) override {
    check_cuda(cudaEventRecord(events_[event], stream(Queue::kCompute)), "cudaEventRecord");
  }

 private:
  void select() const { check_cuda(cudaSetDevice(index_), "cudaSetDevice"); }

  int index_;
  cudaDeviceProp properties_ = {};
  std::array<cudaStream_t, kQueues> streams_ = {};
  // The first kEvents serve `record_event`, and then `order` has one for each queue.
  std::array<cudaEvent_t, kEvents + kQueues> events_ = {};
  std::unique_ptr<Cublas> cublas_;
};

std::string why_no_gpu(cudaError_t status, int count) {
  int version = 0;
  check_cuda(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  if (version == 0) return "this machine has no NVIDIA driver";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver is for CUDA {}.{}, and this build needs {}",
                       version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) return cudaGetErrorString(status);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format(
      "{} {}{}",
      visible != nullptr ? fmt::format("CUDA_VISIBLE_DEVICES={} shows", quote(visible))
                         : "this machine has",
      count == 0 ? "none" : fmt::format("only {}", count),
      count == 0 ? "" : ", numbered from 0; for trainers to share one, give the launcher --gpus 0");
}

// Sets `count` to the number of GPUs, or to 0 if CUDA's call fails, as it does without a driver.
cudaError_t count_gpus(int& count) {
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    forget_last_error();
    count = 0;
  }
  return status;
}

// Only a launch shows whether the driver can run any of this build's code on the GPU.
void try_out_gpu(int index) {
  int count = 0;
  if (const cudaError_t status = count_gpus(count); index >= count)
    fail(ErrorCode::kConfiguration, "cannot use GPU {}: {}", index, why_no_gpu(status, count));
  Cublas::load();
  check_cuda(cudaSetDevice(index), "cudaSetDevice");
  launch_probe_kernel();
  check_cuda(cudaGetLastError(), "launching a kernel");
  check_cuda(cudaDeviceSynchronize(), "running a kernel");
}

}  // namespace

void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  forget_last_error();
  if (status == cudaErrorMemoryAllocation)
    fail(ErrorCode::kOutOfMemory, "the GPU is out of memory: it has none left for {}", call);
  if (status == cudaErrorDevicesUnavailable)
    fail(ErrorCode::kConfiguration,
         "the GPU is busy, and its compute mode does not let processes share it");
  // The process cannot use the GPU again, but a new one can, there or on another machine.
  if (status == cudaErrorECCUncorrectable || status == cudaErrorNvlinkUncorrectable) {
    fail(ErrorCode::kPeerLost, "the GPU has had a hardware fault: {} ({})",
         cudaGetErrorString(status), cudaGetErrorName(status));
  }
  const bool is_unfit =
      status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion;
  fail(is_unfit ? ErrorCode::kConfiguration : ErrorCode::kInternal, "{} failed: {} ({}){}", call,
       cudaGetErrorString(status), cudaGetErrorName(status),
       is_unfit ? "; build Flotilla for this GPU, with CUDAARCHS=native" : "");
}

cudaStream_t cuda_compute_stream() {
  return static_cast<CudaDriver&>(Accelerator::current().driver()).stream(Driver::Queue::kCompute);
}

void expect_cuda(int index) {
  try_out_gpu(index);
  // A launcher must not keep a GPU that only one process may use.
  check_cuda(cudaDeviceReset(), "cudaDeviceReset");
}

std::unique_ptr<Driver> open_cuda_driver(int index) {
  try_out_gpu(index);
  return std::make_unique<CudaDriver>(index);
}

int cuda_device_count() {
  int count = 0;
  count_gpus(count);
  return count;
}

}  // namespace flotilla
