// The executor's own two ops, which carry tensors into and out of a run.
#pragma once

#include <string>

#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// Returns the feed_source_name of each name.
Names feed_source_names(Names feeds);

// Returns an op that makes `target` share the value of `name`, on the host.
OpDesc fetch_op(const std::string& name, const std::string& target);

// Puts a feed op for each of `feeds` before the block's ops, and a fetch op for each of `fetches`
// after them.
void add_feed_and_fetch_ops(BlockDesc& block, const Names& feeds, const Names& fetches);

void register_feed_fetch_ops(OpRegistry& registry);

}  // namespace flotilla
