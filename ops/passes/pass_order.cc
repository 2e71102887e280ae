// The passes that the executor applies to its copy of a block, in the order in which they run.
#include "flotilla/ops/passes/batch_analysis.h"
#include "flotilla/ops/passes/fusion.h"
#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// register_op_families calls this after it has registered the ops.
void register_passes(OpRegistry& registry) {
  registry.rewrites.emplace_back(merge_lookups);
  registry.rewrites.emplace_back(fuse_pooling);
  registry.rewrites.emplace_back(drop_repeated_sums);
  registry.rewrites.emplace_back(fuse_slot_sums);
  registry.rewrites.emplace_back(fuse_fully_connected);
  registry.analyse_batch_dependence = analyse_batch_dependence;
}

}  // namespace flotilla
