#include "flotilla/runtime/op_registry.h"

#include "flotilla/runtime/feed_fetch_ops.h"

namespace flotilla {

void OpRegistry::add(OpDef def) {
  const std::lock_guard lock(mutex_);
  const std::string type = def.type;
  if (!defs_.emplace(type, std::move(def)).second) {
    fail_argument("the op {} is already registered", quote(type));
  }
}

const OpDef& OpRegistry::find(std::string_view type) const {
  const std::lock_guard lock(mutex_);
  const auto found = defs_.find(type);
  if (found == defs_.end()) fail_argument("there is no op {}", quote(type));
  return found->second;
}

Names OpRegistry::types() const {
  const std::lock_guard lock(mutex_);
  Names all;
  for (const auto& [type, def] : defs_) all.push_back(type);
  return all;
}

OpRegistry& op_registry() {
  static const std::unique_ptr<OpRegistry> instance = [] {
    auto registry = std::make_unique<OpRegistry>();
    register_feed_fetch_ops(*registry);
    register_builtin_ops(*registry);
    return registry;
  }();
  return *instance;
}

}  // namespace flotilla
