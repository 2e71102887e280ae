#include "flotilla/runtime/scope.h"

#include <atomic>
#include <map>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/mutex.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

namespace {

// Returns null unless the variable is held outside the scope.
std::shared_ptr<ExternalVariables> holder_of(const Scope& scope, std::string_view name) {
  std::shared_ptr<ExternalVariables> external = find_resource<ExternalVariables>(scope);
  return external && external->holds(name) ? external : nullptr;
}

Tensor list_of_ids(const Tensor& ids) {
  if (!ids.defined() || ids.dtype() != kInt64 || ids.size() != row_count(ids))
    fail_argument("the ids are {}; they must be int64[n] or int64[n, 1]", describe(ids));
  return Tensor::from({ids.size()}, ids.to_vector<int64_t>());
}

}  // namespace

struct Scope::State {
  std::shared_ptr<State> parent;
  std::atomic<uint64_t> generation = 0;
  Mutex mutex;
  std::map<std::string, std::shared_ptr<Value>, std::less<>> values ABSL_GUARDED_BY(mutex);
  std::map<std::type_index, std::shared_ptr<void>> resources ABSL_GUARDED_BY(mutex);
};

Scope::Scope() : state_(std::make_shared<State>()) {}

Scope Scope::new_scope() const {
  Scope child;
  child.state_->parent = state_;
  return child;
}

bool Scope::has(std::string_view name) const { return ScopeAccess::find(*this, name) != nullptr; }

Tensor Scope::get(std::string_view name) const {
  const std::shared_ptr<Value> value = ScopeAccess::find(*this, name);
  if (!value || !value->tensor.defined()) {
    fail_argument("the scope has no tensor named {}{}", quote(name),
                  value && value->table ? "; that is a sparse table" : "");
  }
  return on_host(value->tensor);
}

int64_t Scope::table_size(std::string_view name) const {
  const std::shared_ptr<ExternalVariables> holder = holder_of(*this, name);
  return holder ? holder->table_size(name) : table_in(*this, name).size();
}

void Scope::shrink_table(std::string_view name, const ShrinkOptions& options) {
  if (holder_of(*this, name))
    fail(ErrorCode::kFailedPrecondition, "the servers hold {}; call the Fleet's shrink",
         quote(name));
  table_in(*this, name).shrink(options);
}

Tensor Scope::get_rows(std::string_view name, const Tensor& ids) const {
  const Tensor list = list_of_ids(ids);
  if (const auto holder = holder_of(*this, name)) return holder->get_rows(name, list);
  Tensor rows;
  table_in(*this, name).read(list.values<int64_t>(), SparseTable::Absent::kZero, rows);
  return rows;
}

void Scope::set_rows(std::string_view name, const Tensor& ids, const Tensor& rows) {
  const Tensor list = list_of_ids(ids);
  if (const auto holder = holder_of(*this, name)) return holder->set_rows(name, list, rows);
  table_in(*this, name).assign({.rows = {list, rows}});
}

void Scope::set(const std::string& name, Tensor tensor) {
  if (const std::shared_ptr<ExternalVariables> holder = holder_of(*this, name)) {
    Scope parent;
    parent.state_ = state_->parent;
    if (holder_of(parent, name) == holder) {
      fail(ErrorCode::kFailedPrecondition,
           "the servers hold {}, so a child scope cannot have a value of its own for it",
           quote(name));
    }
    holder->set(name, tensor);
  }
  const std::shared_ptr<Value> value = ScopeAccess::local(*this, name);
  if (value->table) fail_argument("{} is a sparse table; set its rows with set_rows", quote(name));
  value->tensor = std::move(tensor);
}

void Scope::erase(std::string_view name) {
  const MutexLock lock(state_->mutex);
  if (state_->values.erase(std::string(name)) != 0) ++state_->generation;
}

std::vector<std::string> Scope::local_names() const {
  const MutexLock lock(state_->mutex);
  std::vector<std::string> names;
  names.reserve(state_->values.size());
  for (const auto& [name, value] : state_->values) names.push_back(name);
  return names;
}

std::shared_ptr<Value> ScopeAccess::find(const Scope& scope, std::string_view name) {
  for (Scope::State* state = scope.state_.get(); state != nullptr; state = state->parent.get()) {
    const MutexLock lock(state->mutex);
    if (const auto found = state->values.find(name); found != state->values.end()) {
      return found->second;
    }
  }
  return nullptr;
}

std::shared_ptr<Value> ScopeAccess::find_or_create(const Scope& scope, const std::string& name) {
  std::shared_ptr<Value> value = find(scope, name);
  return value ? value : local(scope, name);
}

void ScopeAccess::bind(const Scope& scope, const std::string& name, std::shared_ptr<Value> value) {
  const MutexLock lock(scope.state_->mutex);
  scope.state_->values[name] = std::move(value);
  ++scope.state_->generation;
}

std::shared_ptr<Value> ScopeAccess::local(const Scope& scope, const std::string& name) {
  const MutexLock lock(scope.state_->mutex);
  std::shared_ptr<Value>& value = scope.state_->values[name];
  if (!value) {
    value = std::make_shared<Value>();
    ++scope.state_->generation;
  }
  return value;
}

uint64_t ScopeAccess::generation(const Scope& scope) {
  uint64_t sum = 0;
  for (Scope::State* state = scope.state_.get(); state != nullptr; state = state->parent.get()) {
    sum += state->generation;
  }
  return sum;
}

std::shared_ptr<void> ScopeAccess::resource(const Scope& scope, std::type_index type) {
  for (Scope::State* state = scope.state_.get(); state != nullptr; state = state->parent.get()) {
    const MutexLock lock(state->mutex);
    const auto found = state->resources.find(type);
    if (found != state->resources.end() && found->second) return found->second;
  }
  return nullptr;
}

void ScopeAccess::set_resource(const Scope& scope, std::type_index type,
                               std::shared_ptr<void> object) {
  // The old resource is destroyed with the parameter, after the lock is released.
  const MutexLock lock(scope.state_->mutex);
  scope.state_->resources[type].swap(object);
  ++scope.state_->generation;
}

SparseTable& table_in(const Scope& scope, std::string_view name) {
  const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
  if (!value || !value->table) fail_argument("the scope has no table named {}", quote(name));
  return *value->table;
}

}  // namespace flotilla
