#pragma once

#include <vector>

#include "flotilla/runtime/tensor.h"

namespace flotilla {

// What a dataset needs of the trainers that share it. A Fleet is one.
class TrainerGroup {
 public:
  virtual ~TrainerGroup() = default;

  virtual int worker_index() const = 0;
  virtual int worker_num() const = 0;
  virtual std::vector<Tensor> all_gather(const Tensor& own) = 0;
  virtual std::vector<Tensor> all_to_all(const std::vector<Tensor>& for_each_rank) = 0;

  // The same exchange, for bulk data. A trainer that rejoins a running job is given the answers to
  // its earlier collective calls again, but must leave these calls out. If the others are still
  // making them, their answers lack its tensor.
  virtual std::vector<Tensor> unrepeated_all_to_all(const std::vector<Tensor>& for_each_rank) {
    return all_to_all(for_each_rank);
  }

  // Returns whether the next collective call is known to be such a repeat. Its answer is then
  // fixed, so this trainer can spare itself the work of making its own part.
  virtual bool repeats_next_collective() const { return false; }
};

}  // namespace flotilla
