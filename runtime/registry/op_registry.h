#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "flotilla/runtime/place.h"
#include "flotilla/runtime/registry/gradient_context.h"
#include "flotilla/runtime/registry/kernel.h"
#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

struct OpDef {
  std::string type;
  // Without a rule the outputs must be declared already, as `backward` does for gradients.
  std::function<void(ShapeContext&)> infer = {};
  GradientMaker gradient = {};
  // An op without a kernel is replaced by a rewrite before it can run.
  KernelFactory kernel = {};
  bool in_place = false;         // Whether an output may be one of its inputs.
  bool has_side_effect = false;  // Whether it runs even when nothing needs its outputs.
  bool is_custom = false;        // Whether a user has registered it.

  // The rest is for a block that is placed on a device.
  bool on_host = false;    // Whether the op stays with the host all the same.
  Names host_slots = {};   // What a device's kernel uses there, besides its int64 inputs.
  Names shape_slots = {};  // Inputs of which only the shape is read, so that they need no copy.
};

// Changes the executor's private copy of a block before kernels are chosen. The block's feed and
// fetch ops are in place, so whatever is fetched shows as being read.
using Rewrite = std::function<void(BlockDesc&)>;

// The same, but earlier and for the sake of what the scope holds. It sees the whole block even when
// that is to be run in parts.
using Adaptation = std::function<void(BlockDesc&, const Scope&)>;

// The two ops that `backward` needs besides those of the gradient makers.
struct BackwardOps {
  std::function<OpDesc(const VarDesc& gradient)> ones;
  std::function<OpDesc(const Names& terms, const std::string& total)> sum;
};

// Ops may be added and found from any thread.
class OpRegistry {
 public:
  void add(OpDef def);
  const OpDef& find(std::string_view type) const;
  Names types() const;

  // Takes the kernels from a registry that was filled with those of another device.
  void add_device_kernels(const Backend& backend, const OpRegistry& compiled);

  // Empty if there is none.
  KernelFactory device_kernel(const Backend& backend, const std::string& type) const;

  // They run in the order they were added.
  std::vector<Adaptation> adaptations;
  std::vector<Rewrite> rewrites;
  std::vector<Rewrite> device_rewrites;  // Only for a block that is placed on a device.
  BackwardOps backward_ops;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, OpDef, std::less<>> defs_;  // Guarded by mutex_. Entries never change.
  std::map<std::pair<const Backend*, std::string>, KernelFactory> device_kernels_;  // Likewise.
};

OpRegistry& op_registry();

void append_op(BlockDesc& block, OpDesc op);

// Calls each op family's `register_*` function, once. The topmost folder of the library defines
// it, since only that may know them all.
void register_builtin_ops(OpRegistry& registry);

}  // namespace flotilla
