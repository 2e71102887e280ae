// The executor's own two ops, which carry tensors into and out of a run.
#pragma once

#include <string>

#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {

// The variable that holds what the caller gave for `name`, or will be handed for column `col`.
inline std::string feed_source(const std::string& name) { return name + "@FEED"; }
inline std::string fetch_target(size_t col) { return "@FETCH@" + std::to_string(col); }

inline Names feed_sources(Names feeds) {
  for (std::string& name : feeds) name = feed_source(name);
  return feeds;
}

// Puts a feed op for each of `feeds` before the block's ops, and a fetch op for each of `fetches`
// after them.
void add_feed_and_fetch_ops(BlockDesc& block, const Names& feeds, const Names& fetches);

void register_feed_fetch_ops(OpRegistry& registry);

}  // namespace flotilla
