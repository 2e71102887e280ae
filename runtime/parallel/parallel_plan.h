#pragma once

#include <deque>
#include <optional>

#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/parallel/thread_team.h"

namespace flotilla {

// A program prepared in three parts. The first brings stored values up to date, once. The second is
// the forward and backward pass, which each place runs on its piece of the batch. The third runs
// once on their merged results: updates, sends and fetches. So several places only ever read the
// scope. A single device runs the program whole, so that its gradients need not leave it.
class ParallelPlan {
 public:
  ParallelPlan(const Program& program, const Scope& scope, const Names& feeds, const Names& fetches,
               const std::vector<Place>& places, Precision precision);

  // There are no more pieces than places. Returns the merged fetches.
  std::vector<Tensor> run(const std::vector<Feed>& pieces, ThreadTeam& team);

  // What one place gave for this variable in the last run, if the places compute it.
  std::optional<Tensor> piece_of(const std::string& name, size_t place);

 private:
  // A variable that passes from the second part to the third.
  struct Crossing {
    VarDesc var;
    std::vector<const Value*> values = {};   // For each place.
    std::vector<const Value*> batches = {};  // Those whose rows weigh the values, if there are any.
  };

  void merge(const Crossing& crossing, size_t places, Value& merged);

  std::unique_ptr<PreparedBlock> whole_;
  std::unique_ptr<PreparedBlock> before_;
  std::deque<PreparedBlock> places_;
  std::unique_ptr<PreparedBlock> after_;
  std::vector<Crossing> crossings_;
  ValueAdder adder_;
};

}  // namespace flotilla
