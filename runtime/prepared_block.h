#pragma once

#include <memory>
#include <vector>

#include "flotilla/runtime/kernel.h"

namespace flotilla {

// A block made ready to run many times in one scope: pruned, rewritten, and with every kernel
// bound to its variables. It owns the temporaries, which keep their memory between runs.
class PreparedBlock {
 public:
  PreparedBlock(const Program& program, int block_index, const Scope& scope,
                const Names& feeds = {}, const Names& fetches = {});

  // Where to put feeds before a run and take fetches after it, in the constructor's order.
  Tensor& feed(size_t index) { return *feeds_[index]; }
  Tensor& fetched(size_t index) { return *fetches_[index]; }

  void run();

  // The ops as they run.
  const std::vector<OpDesc>& ops() const { return block_.ops; }

 private:
  void bind_values(const Scope& scope);
  void check_stored_inputs() const;
  void trace(const OpDesc& op) const;

  BlockDesc block_;
  ValueMap values_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // One for each op.
  std::vector<Tensor*> feeds_;
  std::vector<Tensor*> fetches_;
  // What the block reads from the scope, which its owner may have set to anything between runs.
  std::vector<std::pair<const VarDesc*, const Value*>> stored_inputs_;
};

}  // namespace flotilla
