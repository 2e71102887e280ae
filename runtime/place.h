#pragma once

namespace flotilla {

struct Backend;

// Where an Executor computes. A Place is a small value: make a CPUPlace or a CUDAPlace, and copy it
// freely.
class Place {
 public:
  bool operator==(const Place&) const = default;

 protected:
  Place() = default;
  Place(const Backend& backend, int index) : backend_(&backend), index_(index) {}

 private:
  friend struct PlaceAccess;

  const Backend* backend_ = nullptr;
  int index_ = 0;
};

// The host's processor. Ops run on the thread that calls the executor.
class CPUPlace : public Place {};

// An NVIDIA GPU. Tables, feeds and fetches stay in host memory. The driver is first used when a
// program runs here, which is also when a missing GPU is reported.
class CUDAPlace : public Place {
 public:
  // Takes the first GPU in FLAGS_selected_gpus, which the launcher sets for each trainer, or GPU 0
  // if that is unset.
  CUDAPlace();

  // Takes the GPU of this number. GPUs count from 0 among those that CUDA_VISIBLE_DEVICES shows.
  explicit CUDAPlace(int id);
};

// Returns how many GPUs this process can use. That is 0 without a driver, and in a build without
// CUDA.
int cuda_device_count();

// How the matrix products of float32 programs are computed. Nothing that is stored depends on it.
enum class Precision {
  kFull,
  // Factors are rounded to bfloat16, and sums stay float32. Products too small to gain, and
  // processors that lack the instructions, keep to float32.
  kBfloat16,
  // A GPU may round factors to TF32's 11 significant bits. On the CPU it is kFull.
  kTf32,
  // On the CPU, a row of a product has the same bits whatever rows are computed with it, in float32
  // and float64. It is slower than kFull, and is what a Predictor uses. On a GPU it is kFull.
  kBatchInvariant,
};

}  // namespace flotilla
