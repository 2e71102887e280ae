#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/place.h"
#include "flotilla/runtime/program/batch_dependence.h"
#include "flotilla/runtime/registry/gradient_context.h"
#include "flotilla/runtime/registry/kernel.h"
#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

// The definition of one type of op.
struct OpDef {
  std::string type;
  // The shape rule. Without one, the outputs must be declared already, as `backward` declares
  // gradients.
  std::function<void(ShapeContext&)> infer = {};
  // The gradient maker. It is empty if the op has no gradient.
  GradientMaker gradient = {};
  // Makes the CPU's kernel. An op without one must be replaced by a rewrite before it can run.
  KernelFactory kernel = {};
  bool in_place = false;         // Whether an output may be one of its inputs.
  bool has_side_effect = false;  // Whether it runs even when nothing needs its outputs.
  bool is_custom = false;        // Whether a user has registered it.
  bool is_remote_read = false;   // Whether it asks servers for values. See RemoteReads.

  // The rest matters only in a block that runs on a device.

  // Whether the op runs on the host even then.
  bool on_host = false;
  // The slots that a device's kernel uses on the host, besides its inputs that are not floats.
  Names host_slots = {};
  // The inputs of which only the shape is read, so that they need no copy.
  Names shape_slots = {};
};

// If this attribute of a remote read is true, the op only says what the next step will read.
inline constexpr const char* kReadsAhead = "reads_ahead";

// Changes the executor's private copy of a block before kernels are chosen. The block already has
// its feed and fetch ops, so a fetched variable shows as being read.
using Rewrite = std::function<void(BlockDesc&)>;

// A rewrite that depends on what the scope holds. It runs before any Rewrite, and sees the whole
// block even when a ParallelExecutor will run that in parts.
using ScopeRewrite = std::function<void(BlockDesc&, const Scope&)>;

// Makes the two ops that `backward` needs besides those of the gradient makers: the one that sets
// the gradient of the loss to 1, and the one that adds up the terms of a gradient.
struct BackwardOps {
  std::function<OpDesc(const VarDesc& gradient)> ones;
  std::function<OpDesc(const Names& terms, const std::string& total)> sum;
};

// The definitions of ops by type, their kernels for each kind of device, and the rewrites that
// executors apply. Any thread may call its methods. Its public members have no lock, so only
// `register_builtin_ops` may change them.
class OpRegistry {
 public:
  // Throws if the type is already registered.
  void add(OpDef def);

  // Throws if the type is not registered. A definition never changes, and lasts as long as the
  // registry.
  const OpDef& find(std::string_view type) const;

  // Returns every registered type, sorted.
  Names types() const;

  // Takes the kernels of `compiled`, a registry of the same ops compiled for `backend`, as that
  // backend's.
  void add_device_kernels(const Backend& backend, const OpRegistry& compiled);

  // Returns an empty factory if the backend has no kernel for this type.
  KernelFactory device_kernel(const Backend& backend, const std::string& type) const;

  // The rewrites of each list run in the order that they were added.
  std::vector<ScopeRewrite> scope_rewrites;
  std::vector<Rewrite> rewrites;
  std::vector<Rewrite> device_rewrites;  // Only for a block that is placed on a device.
  BackwardOps backward_ops;
  std::function<BatchDependences(const BlockDesc&)> analyse_batch_dependence;

 private:
  mutable Mutex mutex_;
  std::map<std::string, OpDef, std::less<>> defs_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<const Backend*, std::string>, KernelFactory> device_kernels_
      ABSL_GUARDED_BY(mutex_);
};

// Returns the process's registry. The first call fills it with `register_builtin_ops`.
OpRegistry& op_registry();

// Does to a BlockDesc what Block::append_op does: checks the op with its shape rule, declares its
// outputs and adds it at the end. If this throws, the block is left as it was.
void append_op(BlockDesc& block, OpDesc op);

// Does the same without searching the block, for a caller that appends many ops whose outputs are
// declared already. `written` must hold the block's written_names, and is kept up to date.
void append_op(BlockDesc& block, OpDesc op, NameSet& written);

// Registers every op of the library, including the executor's own ops for feeds, fetches and
// copies. The topmost folder of the library defines it, since only that folder may know them all.
void register_builtin_ops(OpRegistry& registry);

}  // namespace flotilla
