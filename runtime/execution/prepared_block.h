#pragma once

#include <memory>
#include <vector>

#include "flotilla/runtime/device/place_ops.h"
#include "flotilla/runtime/execution/run_inputs.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/registry/kernel.h"

namespace flotilla {

class Accelerator;

// A copy of the block with feed and fetch ops, less what nothing needs, and adapted to the scope.
BlockDesc adapt_block(const Program& program, int block_index, const Scope& scope,
                      const Names& feeds, const Names& fetches);

// A block made ready to run many times in one scope: rewritten, and with every kernel bound to its
// variables. It owns the temporaries. Small ones keep their memory between runs, and large ones
// pass it on.
class PreparedBlock {
 public:
  // What is given is the feeds.
  PreparedBlock(const Program& program, int block_index, const Scope& scope,
                const Names& feeds = {}, const Names& fetches = {},
                Precision precision = Precision::kFull, const Place& place = CPUPlace());

  // For some or all of an adapted block's ops, which may read the temporaries that are `given`.
  PreparedBlock(BlockDesc block, const Program& program, const Scope& scope, const Names& given,
                size_t fetch_count, Precision precision = Precision::kFull,
                const Place& place = CPUPlace());

  // To be set before a run. They are in the constructor's order.
  Value& given(size_t index) { return *given_[index]; }

  std::vector<Tensor> take_fetched();

  // Throws if no op uses the variable. After a run, a tensor is sure to be there only if a fetch
  // reads it, and it is then on the host.
  const Value& value(const std::string& name) const;

  // A feed sets what is given, in its own order.
  void run(const Feed& feed = {});

  // The ops as they run.
  const std::vector<OpDesc>& ops() const { return block_.ops; }

 private:
  void bind_values(const Scope& scope);
  void run_kernels();
  DeviceMemory* home_of(const std::string& name) const;
  void find_last_uses();
  void check_stored_inputs() const;
  void trace(const OpDesc& op) const;

  BlockDesc block_;
  Accelerator* accelerator_;
  PlacedOps placed_;
  ValueMap values_;
  RunInputs inputs_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // One for each op.
  std::vector<std::vector<Tensor*>> last_uses_;   // Likewise: the temporaries it is last to read.
  std::vector<Value*> given_;
  std::vector<Tensor*> fetches_;
  // What the block reads from the scope, which its owner may have set to anything between runs.
  std::vector<std::pair<const VarDesc*, const Value*>> stored_inputs_;
};

}  // namespace flotilla
