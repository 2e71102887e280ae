#include "flotilla/runtime/execution/prepared_block.h"

#include <algorithm>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/execution/feed_fetch_ops.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// A temporary of at least this many elements gives up its memory after its last use.
constexpr int64_t kLeastReusedElements = 16 << 10;

// Says whether the op must run even if no fetch depends on it.
bool always_runs(const BlockDesc& block, const OpDesc& op) {
  const auto is_stored = [&](const std::string& name) { return var_in(block, name).persistable; };
  return op_registry().find(op.type).has_side_effect ||
         std::ranges::any_of(all_outputs(op), is_stored);
}

bool matches_declaration(const Value& value, const VarDesc& var) {
  if (var.kind == VarKind::kSparseRows) return value.rows.ids.defined();
  if (var.kind == VarKind::kTable) {
    return value.table && value.table->dtype() == var.dtype && value.table->width() == var.shape[1];
  }
  return value.tensor.defined() && value.tensor.dtype() == var.dtype &&
         shapes_agree(value.tensor.shape(), var.shape);
}

[[noreturn]] void fail_stored_input(const VarDesc& var, const Value* value) {
  if (value == nullptr || (!value->tensor.defined() && !value->table)) {
    fail(ErrorCode::kFailedPrecondition,
         "{} has no value in this scope; run the startup program first, or give a loaded model its "
         "own scope{}",
         quote(var.name),
         var.kind == VarKind::kTable
             ? ", or on a trainer use it between init_worker and stop_worker"
             : "");
  }
  fail_argument("{} should be {}, but the scope holds {}", quote(var.name), describe(var),
                value->table ? "another table" : describe(value->tensor));
}

}  // namespace

BlockDesc specialize_block(const Program& program, int block_index, const Scope& scope,
                           const Names& feeds, const Names& fetches) {
  BlockDesc block = ProgramAccess::read(program).blocks[program.block(block_index).index()];
  add_feed_and_fetch_ops(block, feeds, fetches);
  keep_ops(block, ops_needed(block, {}, {}, always_runs));
  for (const ScopeRewrite& rewrite : op_registry().scope_rewrites) rewrite(block, scope);
  return block;
}

PreparedBlock::PreparedBlock(const Program& program, int block_index, const Scope& scope,
                             const Names& feeds, const Names& fetches, Precision precision,
                             const Place& place, ThreadTeam& team)
    : PreparedBlock(specialize_block(program, block_index, scope, feeds, fetches), program, scope,
                    feed_source_names(feeds), fetches.size(), precision, place, team) {}

PreparedBlock::PreparedBlock(BlockDesc block, const Program& program, const Scope& scope,
                             const Names& given, size_t fetch_count, Precision precision,
                             const Place& place, ThreadTeam& team)
    : block_(std::move(block)), accelerator_(Accelerator::at(place)) {
  for (const Rewrite& rewrite : op_registry().rewrites) rewrite(block_);
  const Backend* backend = PlaceAccess::backend(place);
  if (backend != nullptr) placed_ = place_ops(block_, *backend);
  placed_.is_on_device.resize(block_.ops.size());
  for (const std::string& name : given) {
    given_.push_back((values_[name] = std::make_shared<Value>()).get());
    if (starting_device_of(name) != nullptr) inputs_.add_writable(*given_.back(), accelerator_);
  }
  bind_values(scope);
  find_last_uses();
  for (size_t position = 0; position < fetch_count; ++position)
    fetches_.push_back(&values_.at(fetch_target_name(position))->tensor);
  for (const OpDesc& op : block_.ops) {
    try {
      const KernelFactory factory = placed_.is_on_device[kernels_.size()]
                                        ? op_registry().device_kernel(*backend, op.type)
                                        : op_registry().find(op.type).kernel;
      if (!factory) fail_argument("the op cannot run in this position");
      kernels_.push_back(
          factory({op, block_, values_, program, scope, precision, accelerator_, team}));
    } catch (const Error& error) {
      throw in_op(op, error);
    }
  }
}

std::vector<Tensor> PreparedBlock::take_fetched() {
  std::vector<Tensor> fetched(fetches_.size());
  for (size_t position = 0; position < fetched.size(); ++position)
    std::swap(fetched[position], *fetches_[position]);
  // Pinned memory is scarce, and the caller may keep these for long.
  if (accelerator_ != nullptr) std::ranges::transform(fetched, fetched.begin(), unpinned_copy);
  return fetched;
}

const Value& PreparedBlock::value(const std::string& name) const {
  auto found = values_.find(host_copy_name(name));
  if (found == values_.end()) found = values_.find(name);
  if (found == values_.end()) fail_argument("nothing computes {}", quote(name));
  return *found->second;
}

// Gives every variable its Value: a persistable one's from the scope, and a new one for a
// temporary.
void PreparedBlock::bind_values(const Scope& scope) {
  NameSet written;
  for (const OpDesc& op : block_.ops) {
    for (const std::string& name : all_outputs(op)) written.insert(name);
  }
  for (const OpDesc& op : block_.ops) {
    for (const std::string& name : all_inputs(op)) {
      if (values_.contains(name)) continue;
      const VarDesc& var = var_in(block_, name);
      if (!var.persistable) {
        fail_argument("the feed has no {}, which {} reads", quote(name), signature(op));
      }
      const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
      if (!value) fail_stored_input(var, nullptr);
      const bool is_read_only = var.kind == VarKind::kTensor && !written.contains(name);
      values_[name] = is_read_only ? inputs_.add_read_only(value, starting_device_of(name)) : value;
      if (written.contains(name)) inputs_.add_writable(*value, starting_device_of(name));
      stored_inputs_.emplace_back(&var, value.get());
    }
    for (const std::string& name : all_outputs(op)) {
      std::shared_ptr<Value>& value = values_[name];
      if (!value && !var_in(block_, name).persistable) value = std::make_shared<Value>();
      if (value) continue;
      value = ScopeAccess::find_or_create(scope, name);
      // In some steps `recv` leaves its output as it is, which may be on a device, and a block on
      // the CPU has no copy op to bring it back.
      if (accelerator_ == nullptr) inputs_.add_writable(*value, nullptr);
    }
  }
}

// Returns the device where the variable must be when a run begins, or null for the host.
DeviceMemory* PreparedBlock::starting_device_of(const std::string& name) const {
  return placed_.starting_on_device.contains(name) ? accelerator_ : nullptr;
}

// The inputs of an op with a side effect, such as a fetch, have no last use: they stay for the
// block's owner to read.
void PreparedBlock::find_last_uses() {
  NameSet needed_later;
  for (const OpDesc& op : block_.ops) {
    if (!op_registry().find(op.type).has_side_effect) continue;
    for (const std::string& name : all_inputs(op)) needed_later.insert(name);
  }
  last_uses_.resize(block_.ops.size());
  const std::set<const Value*> given(given_.begin(), given_.end());
  for (size_t at = block_.ops.size(); at-- > 0;) {
    for (const std::string& name : all_inputs(block_.ops[at])) {
      Value* value = values_.at(name).get();
      if (needed_later.insert(name).second && !var_in(block_, name).persistable &&
          !given.contains(value))
        last_uses_[at].push_back(&value->tensor);
    }
  }
}

void PreparedBlock::check_stored_inputs() const {
  for (const auto& [var, value] : stored_inputs_) {
    if (!matches_declaration(*value, *var)) fail_stored_input(*var, value);
  }
}

void PreparedBlock::run(const Feed& feed) {
  size_t index = 0;
  for (const auto& [name, tensor] : feed) given(index++).tensor = tensor;
  check_stored_inputs();
  if (accelerator_ != nullptr) accelerator_->begin_run();
  inputs_.begin_run();
  run_kernels();
  inputs_.end_run();
}

void PreparedBlock::run_kernels() {
  const bool tracing = log_enabled(LogLevel::kTrace);
  const InterruptionCheck check_interruption;
  bool is_updating = false;
  size_t at = 0;
  try {
    for (; at < kernels_.size(); ++at) {
      const OpRole role = block_.ops[at].role;
      is_updating = is_updating || (role != OpRole::kForward && role != OpRole::kBackward);
      if (!is_updating) check_interruption();
      if (tracing) trace(block_.ops[at]);
      const ProfiledSpan span(block_.ops[at].type);
      const DeviceGuard on_device(placed_.is_on_device[at] ? accelerator_ : nullptr);
      kernels_[at]->run();
      // The pool reuses first the buffer that was freed last, so the next result is written where
      // the cache is warm.
      for (Tensor* tensor : last_uses_[at]) {
        if (tensor->size() >= kLeastReusedElements) *tensor = Tensor();
      }
    }
  } catch (const Error& error) {
    throw in_op(block_.ops[at], error);
  } catch (const std::bad_alloc&) {
    throw in_op(block_.ops[at], Error(ErrorCode::kOutOfMemory, "out of memory"));
  }
}

void PreparedBlock::trace(const OpDesc& op) const {
  Names inputs;
  for (const std::string& name : all_inputs(op)) {
    const Value& value = *values_.at(name);
    const Tensor& tensor = value.tensor.defined() ? value.tensor : value.rows.values;
    inputs.push_back(value.table ? "a table" : describe(tensor));
  }
  log(LogLevel::kTrace, "{}{}{}", signature(op), inputs.empty() ? "" : " on ", join(inputs));
}

}  // namespace flotilla
