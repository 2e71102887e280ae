#pragma once

#include <omp.h>

namespace flotilla {

// Keeps oneDNN to the calling thread while it lives, so that a result's bits do not depend on the
// number of cores. The OpenMP setting that it changes belongs to that thread alone.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace flotilla
