#pragma once

#include <memory>
#include <vector>

#include "flotilla/runtime/device/place_ops.h"
#include "flotilla/runtime/execution/run_inputs.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/registry/kernel.h"

namespace flotilla {

class Accelerator;

// Returns a copy of a program's block for one kind of run. It adds the feed and fetch ops, drops
// the ops that nothing needs, and applies the registry's scope rewrites.
BlockDesc specialize_block(const Program& program, int block_index, const Scope& scope,
                           const Names& feeds, const Names& fetches);

// A block that is ready to run many times in one scope: it has been rewritten, and every kernel is
// bound to its variables. Use it from one thread at a time.
//
// It owns the temporary variables. Small ones keep their memory between runs, and large ones return
// it to the pool after their last use.
class PreparedBlock {
 public:
  // Prepares a whole block of a program. The given values are the feeds. Kernels may use the team,
  // which must outlive the block.
  PreparedBlock(const Program& program, int block_index, const Scope& scope,
                const Names& feeds = {}, const Names& fetches = {},
                Precision precision = Precision::kFull, const Place& place = CPUPlace(),
                ThreadTeam& team = ThreadTeam::alone());

  // Prepares some or all of the ops that `specialize_block` returned. They may read the temporaries
  // named in `given`, which the owner sets before each run.
  PreparedBlock(BlockDesc block, const Program& program, const Scope& scope, const Names& given,
                size_t fetch_count, Precision precision = Precision::kFull,
                const Place& place = CPUPlace(), ThreadTeam& team = ThreadTeam::alone());

  // Returns a given value for the owner to set before a run. They are in the order that the
  // constructor named them.
  Value& given(size_t index) { return *given_[index]; }

  // Returns the fetches of the last run, and leaves the block without them.
  std::vector<Tensor> take_fetched();

  // Returns a variable's value, or throws if no op uses the variable. After a run, a tensor is sure
  // to be there only if a fetch op reads it, and it is then on the host.
  const Value& value(const std::string& name) const;

  // Runs every op. The tensors of `feed` first become the given values, in the order of their
  // names.
  void run(const Feed& feed = {});

  // Returns the ops as they run, after every rewrite.
  const std::vector<OpDesc>& ops() const { return block_.ops; }

 private:
  void bind_values(const Scope& scope);
  void run_kernels();
  DeviceMemory* starting_device_of(const std::string& name) const;
  void find_last_uses();
  void check_stored_inputs() const;
  void trace(const OpDesc& op) const;

  BlockDesc block_;
  Accelerator* accelerator_;
  PlacedOps placed_;
  ValueMap values_;
  RunInputs inputs_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // One for each op.
  std::vector<std::vector<Tensor*>> last_uses_;  // For each op, the temporaries that it reads last.
  std::vector<Value*> given_;
  std::vector<Tensor*> fetches_;

  // The persistable variables that the block reads. The scope's owner may have set them to anything
  // between runs, so each run checks them.
  std::vector<std::pair<const VarDesc*, const Value*>> stored_inputs_;
};

}  // namespace flotilla
