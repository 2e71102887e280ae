#pragma once

#include <deque>
#include <optional>

#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/parallel/thread_team.h"

namespace flotilla {

// A program that is prepared for a ParallelExecutor, in three parts. The refresh runs once, and
// brings stored values up to date. Then each place runs a replica of the forward and backward pass
// on its piece of the batch. The update runs once on their merged results, and has the optimizer's
// ops, the sends and the fetches. So while several places run, they only read the scope.
//
// A single device runs the program whole instead, so that its gradients need not leave it. Call a
// plan from one thread at a time.
class ParallelPlan {
 public:
  ParallelPlan(const Program& program, const Scope& scope, const Names& feeds, const Names& fetches,
               const std::vector<Place>& places, Precision precision);

  // Runs one step, and returns the merged fetches. There must be no more pieces than places.
  std::vector<Tensor> run(const std::vector<Feed>& pieces, ThreadTeam& team);

  // Returns what one place computed for this variable in the last run, or nothing if the variable
  // is not merged from the places' results.
  std::optional<Tensor> result_of_place(const std::string& name, size_t place);

 private:
  // A variable that the replicas compute and the update reads.
  struct MergedVariable {
    VarDesc var;
    std::vector<const Value*> values = {};  // One for each place.
    // For each place, the variable whose number of rows weighs its value. If this is empty, the
    // places weigh the same.
    std::vector<const Value*> batches = {};
  };

  void merge(const MergedVariable& variable, size_t places, Value& merged);

  std::unique_ptr<PreparedBlock> whole_;  // If it is set, the three parts are not.
  std::unique_ptr<PreparedBlock> refresh_;
  std::deque<PreparedBlock> replicas_;
  std::unique_ptr<PreparedBlock> update_;
  std::vector<MergedVariable> merged_variables_;
  ValueAdder adder_;
};

}  // namespace flotilla
