#pragma once

#include <deque>
#include <optional>

#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/parallel/remote_reads.h"
#include "flotilla/runtime/program/batch_dependence.h"

namespace flotilla {

// A program that is prepared for a ParallelExecutor, in three parts. The refresh runs once, after
// the RemoteReads, and brings stored values up to date. Then each place runs a replica of the
// forward and backward pass on its piece of the batch. The update runs once on their merged
// results, and has the optimizer's ops, the sends and the fetches. So while several places run,
// they only read the scope.
//
// The first place runs the program whole instead if there is no other, or if the places' results
// could not be merged into those of the whole batch. Call a plan from one thread at a time.
class ParallelPlan {
 public:
  struct Options {
    std::vector<Place> places;
    Precision precision;
    ThreadTeam* team;  // It runs the places, and then shares the merging and the updates.
    // If this is false, the caller wants `result_of_place`, and the plan throws if it cannot be
    // split.
    bool merges_fetches = true;
  };

  ParallelPlan(const Program& program, const Scope& scope, const Names& feeds, const Names& fetches,
               const Options& options);

  // Returns how many pieces a batch can be run in.
  int most_pieces() const { return whole_ ? 1 : static_cast<int>(replicas_.size()); }

  // Runs one step, and returns the merged fetches. If the next step's whole feed is given, its
  // reads from servers may start meanwhile.
  std::vector<Tensor> run(const std::vector<Feed>& pieces, const Feed* next = nullptr);

  // Returns what one place computed for this variable in the last run, or nothing if the variable
  // is not merged from the places' results.
  std::optional<Tensor> result_of_place(const std::string& name, size_t place);

 private:
  // A variable that the replicas compute and the update reads.
  struct MergedVariable {
    VarDesc var;
    BatchDependence dependence;
    std::vector<const Value*> values = {};  // One for each place.
    // For each place, the variable whose number of rows weighs its value. If this is empty, the
    // places weigh the same.
    std::vector<const Value*> batches = {};
  };

  // Returns why the program cannot be split, if it cannot.
  std::optional<std::string> prepare_parts(const Program& program, const Scope& scope,
                                           const Names& feeds, const Names& fetches,
                                           const Options& options);
  void read_ahead(const Feed& next);
  Names given_names(const Names& feeds) const;
  void merge(const MergedVariable& variable, size_t places, Value& merged);

  Program program_;
  ThreadTeam& team_;
  RemoteReads reads_;
  std::unique_ptr<PreparedBlock> whole_;  // If it is set, the three parts are not.
  std::unique_ptr<PreparedBlock> refresh_;
  std::deque<PreparedBlock> replicas_;
  std::unique_ptr<PreparedBlock> update_;
  std::vector<MergedVariable> merged_variables_;
  ValueAdder adder_{team_};
};

}  // namespace flotilla
