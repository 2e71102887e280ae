#include "flotilla/trainer/remote/remote_ops.h"

#include <algorithm>

#include "flotilla/ops/merge_lookups.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/runtime/tensor_access.h"
#include "flotilla/trainer/remote/communicator.h"

namespace flotilla {
namespace {

constexpr const char* kRemoteLookup = "distributed_lookup_table";

bool is_remote_read(const OpDesc& op) { return op.type == "recv" || op.type == kRemoteLookup; }

std::shared_ptr<Communicator> communicator_in(const Scope& scope) {
  auto communicator = find_resource<Communicator>(scope, Communicator::kScopeName);
  if (!communicator) {
    throw Error(ErrorCode::kFailedPrecondition,
                "a trainer's program runs only between init_worker and stop_worker, in the scope "
                "that was the global one at minimize");
  }
  return communicator;
}

const PlacedParameter& placed_as(const Communicator& communicator, const std::string& name,
                                 VarKind kind) {
  const PlacedParameter& parameter = communicator.placed(name);
  expect_var(parameter.var.kind == kind, parameter.var,
             kind == VarKind::kTable ? "a table" : "a dense tensor");
  return parameter;
}

// Out = dense parameters. Outputs[i] = the rows of table_names[i] for the distinct Ids[i].
class RemoteReadKernel : public Kernel {
 public:
  explicit RemoteReadKernel(const KernelContext& context)
      : communicator_(communicator_in(context.scope)) {
    const OpDesc& op = context.op;
    for (const std::string& name : names_in(op.outputs, "Out")) {
      dense_.push_back(
          {&placed_as(*communicator_, name, VarKind::kTensor), &context.value(name).tensor});
    }
    const Names tables = attr<Names>(op, "table_names", {});
    const std::vector<const Tensor*> ids = context.inputs("Ids");
    const Names& outputs = names_in(op.outputs, "Outputs");
    if (ids.size() != tables.size() || outputs.size() != tables.size()) {
      fail_argument("each table needs one list of ids and one output");
    }
    for (size_t i = 0; i < tables.size(); ++i) {
      lookups_.push_back({&placed_as(*communicator_, tables[i], VarKind::kTable), ids[i],
                          &context.value(outputs[i]).tensor, attr(op, "is_test", false)});
    }
  }

  void run() override { communicator_->read(dense_, lookups_); }

 private:
  std::shared_ptr<Communicator> communicator_;
  std::vector<Communicator::DenseRead> dense_;
  std::vector<Communicator::RowsRead> lookups_;
};

class SendKernel : public Kernel {
 public:
  explicit SendKernel(const KernelContext& context)
      : communicator_(communicator_in(context.scope)), batch_(context.inputs("Batch")) {
    const Names parameters = attr<Names>(context.op, "parameters");
    const Names& gradients = names_in(context.op.inputs, "X");
    if (gradients.size() != parameters.size()) fail_argument("each parameter needs one gradient");
    for (size_t i = 0; i < parameters.size(); ++i) {
      const PlacedParameter& parameter = communicator_->placed(parameters[i]);
      const bool is_table = parameter.var.kind == VarKind::kTable;
      const VarDesc& gradient = var_in(context.block, gradients[i]);
      expect_var(gradient.shape == parameter.var.shape, gradient, "shaped like its parameter");
      gradients_.push_back({&parameter, &context.value(gradients[i], is_table ? VarKind::kSparseRows
                                                                              : VarKind::kTensor)});
    }
  }

  void run() override {
    communicator_->push(gradients_, batch_.empty() ? 1 : row_count(*batch_.front()));
  }

 private:
  std::shared_ptr<Communicator> communicator_;
  std::vector<const Tensor*> batch_;
  std::vector<Communicator::Gradient> gradients_;
};

// On a trainer, a program that was never transpiled, such as a clone for testing, must not quietly
// use the stale or missing local values.
void redirect_local_program(BlockDesc& block, const Scope& scope) {
  const auto communicator = find_resource<Communicator>(scope, Communicator::kScopeName);
  if (!communicator || std::ranges::any_of(block.ops, is_remote_read)) return;
  for (const OpDesc& op : block.ops) {
    const Names pair = attr<Names>(op, kUpdatedPair, {});
    if (pair.empty() || !communicator->placement().contains(pair.front())) continue;
    fail(ErrorCode::kFailedPrecondition,
         "this program would update {} locally, but the servers hold it; run the Fleet's "
         "main_program() instead",
         quote(pair.front()));
  }
  read_from_servers(block, communicator->placement());
}

// Whether `next` can share the round trip of `op`, which comes just before it.
bool can_join(const OpDesc& op, const OpDesc& next) {
  const Names written = all_outputs(op);
  return is_remote_read(op) && next.type == kRemoteLookup &&
         std::ranges::find_first_of(written, all_inputs(next)) == written.end() &&
         (op.type == "recv" || attr(op, "is_test", false) == attr(next, "is_test", false));
}

void join_round_trips(BlockDesc& block, const Scope& /*scope*/) {
  const auto extend = [](Names& names, const Names& more) {
    names.insert(names.end(), more.begin(), more.end());
  };
  for (OpDesc& next : std::exchange(block.ops, {})) {
    if (block.ops.empty() || !can_join(block.ops.back(), next)) {
      block.ops.push_back(std::move(next));
      continue;
    }
    OpDesc& op = block.ops.back();
    Names tables = attr<Names>(op, "table_names", {});
    extend(tables, attr<Names>(next, "table_names"));
    extend(op.inputs["Ids"], next.inputs["Ids"]);
    extend(op.outputs["Outputs"], next.outputs["Outputs"]);
    op.type = next.type;
    op.attrs = std::move(next.attrs);
    op.attrs["table_names"] = std::move(tables);
  }
}

}  // namespace

void read_from_servers(BlockDesc& block, const Placement& placement) {
  merge_lookups(block);
  NameSet written;
  NameSet dense;
  std::optional<ptrdiff_t> first_use;
  for (OpDesc& op : block.ops) {
    for (const std::string& name : all_inputs(op)) {
      const auto placed = placement.find(name);
      if (placed == placement.end() || written.contains(name)) continue;
      const VarDesc& var = var_in(block, name);
      expect_var(describe(var) == describe(placed->second.var), var,
                 describe(placed->second.var) + ", as on the servers");
      if (var.kind == VarKind::kTensor) {
        dense.insert(name);
      } else if (op.type == "lookup_table") {
        op.attrs["table_names"] = Names{name};
        op = {
            kRemoteLookup, {{"Ids", op.inputs["Ids"]}}, {{"Outputs", op.outputs["Out"]}}, op.attrs};
      }
      if (!first_use) first_use = &op - block.ops.data();
    }
    for (const std::string& name : all_outputs(op)) written.insert(name);
  }
  if (!first_use || dense.empty()) return;
  block.ops.insert(block.ops.begin() + *first_use,
                   {.type = "recv", .outputs = {{"Out", {dense.begin(), dense.end()}}}});
}

OpDesc send_op(const Names& parameters, const Names& gradients, const Names& batch) {
  return {.type = "send",
          .inputs = {{"X", gradients}, {"Batch", batch}},
          .attrs = {{"parameters", parameters}},
          .role = OpRole::kBackward};
}

void register_remote_ops(OpRegistry& registry) {
  registry.add({.type = "recv", .kernel = make_kernel<RemoteReadKernel>});
  registry.add({.type = kRemoteLookup, .kernel = make_kernel<RemoteReadKernel>});
  registry.add({.type = "send", .kernel = make_kernel<SendKernel>, .has_side_effect = true});
  registry.rewrites.emplace_back(redirect_local_program);
  registry.rewrites.emplace_back(join_round_trips);
}

}  // namespace flotilla
