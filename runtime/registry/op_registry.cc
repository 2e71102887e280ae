#include "flotilla/runtime/registry/op_registry.h"

#include <utility>

namespace flotilla {

void OpRegistry::add(OpDef def) {
  const MutexLock lock(mutex_);
  const std::string type = def.type;
  if (!defs_.emplace(type, std::move(def)).second) {
    fail_argument("the op {} is already registered", quote(type));
  }
}

const OpDef& OpRegistry::find(std::string_view type) const {
  const MutexLock lock(mutex_);
  const auto found = defs_.find(type);
  if (found == defs_.end()) fail_argument("there is no op {}", quote(type));
  return found->second;
}

Names OpRegistry::types() const {
  const MutexLock lock(mutex_);
  Names all;
  all.reserve(defs_.size());
  for (const auto& [type, def] : defs_) all.push_back(type);
  return all;
}

void OpRegistry::add_device_kernels(const Backend& backend, const OpRegistry& compiled) {
  for (const std::string& type : compiled.types()) {
    const OpDef& def = compiled.find(type);
    if (def.on_host) continue;
    const MutexLock lock(mutex_);
    device_kernels_.try_emplace({&backend, type}, def.kernel);
  }
}

KernelFactory OpRegistry::device_kernel(const Backend& backend, const std::string& type) const {
  const MutexLock lock(mutex_);
  const auto found = device_kernels_.find({&backend, type});
  return found != device_kernels_.end() ? found->second : nullptr;
}

OpRegistry& op_registry() {
  static const std::unique_ptr<OpRegistry> instance = [] {
    auto registry = std::make_unique<OpRegistry>();
    register_builtin_ops(*registry);
    return registry;
  }();
  return *instance;
}

}  // namespace flotilla
