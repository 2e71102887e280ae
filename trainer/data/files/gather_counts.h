#pragma once

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

// Returns every trainer's count, in rank order.
inline std::vector<int64_t> gather_counts(int64_t own, TrainerGroup& trainers) {
  std::vector<int64_t> all;
  for (const Tensor& given : trainers.all_gather(Tensor::from<int64_t>({1}, {own})))
    all.push_back(given.to_vector<int64_t>().at(0));
  if (std::ssize(all) != trainers.worker_num())
    fail(ErrorCode::kFailedPrecondition, "a trainer has stopped, so its rows cannot be reached");
  return all;
}

}  // namespace flotilla
