#include "flotilla/trainer/parameters/service_ops.h"

#include <algorithm>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/parameters/scope_binding.h"

namespace flotilla {
namespace {

constexpr const char* kServiceLookup = "distributed_lookup_table";

bool is_service_read(const OpDesc& op) { return op.type == "recv" || op.type == kServiceLookup; }

std::shared_ptr<ScopeBinding> binding_of(const Scope& scope) {
  if (std::shared_ptr<ScopeBinding> binding = ScopeBinding::of(scope)) return binding;
  throw Error(ErrorCode::kFailedPrecondition,
              "a trainer's program runs only between init_worker and stop_worker, in the scope "
              "that minimize was given for it, which by default was the global one");
}

// Runs `recv` and `distributed_lookup_table`. It sets Out to the dense parameters of those names,
// and Outputs[i] to the rows of table_names[i] for the distinct Ids[i].
class ServiceReadKernel : public Kernel {
 public:
  explicit ServiceReadKernel(const KernelContext& context)
      : binding_(binding_of(context.scope)), is_ahead_(attr(context.op, kReadsAhead, false)) {
    const OpDesc& op = context.op;
    if (op.attrs.contains("program") && !attr(op, "is_test", false))
      program_ = static_cast<int>(attr<int64_t>(op, "program"));
    for (const std::string& name : names_in(op.outputs, "Out")) {
      dense_.push_back({&binding_->placed(name, VarKind::kTensor), &context.value(name).tensor});
    }
    const Names tables = attr<Names>(op, "table_names", {});
    const std::vector<const Tensor*> ids = context.inputs("Ids");
    const Names& outputs = names_in(op.outputs, "Outputs");
    if (ids.size() != tables.size() || outputs.size() != tables.size()) {
      fail_argument("each table needs one list of ids and one output");
    }
    for (size_t i = 0; i < tables.size(); ++i) {
      lookups_.push_back({&binding_->placed(tables[i], VarKind::kTable), ids[i],
                          &context.value(outputs[i]).tensor, attr(op, "is_test", false)});
    }
  }

  void run() override {
    if (!is_ahead_) {
      binding_->service->read(program_, dense_, lookups_);
    } else if (program_) {
      binding_->service->read_ahead(*program_, dense_, lookups_);
    }
  }

 private:
  std::shared_ptr<ScopeBinding> binding_;
  bool is_ahead_;
  std::vector<DenseRead> dense_;
  std::optional<int> program_;
  std::vector<RowsRead> lookups_;
};

// Returns the name of the attribute of `send` that lists the gradients of one of its clips.
std::string clip_attribute(size_t clip) { return fmt::format("clip_{}", clip); }

// Runs `send`, which pushes the gradients X of the attribute "parameters".
class SendKernel : public Kernel {
 public:
  explicit SendKernel(const KernelContext& context)
      : binding_(binding_of(context.scope)), batch_(context.inputs("Batch")) {
    result_.program = static_cast<int>(attr<int64_t>(context.op, "program"));
    const Names parameters = attr<Names>(context.op, "parameters");
    const Names& gradients = names_in(context.op.inputs, "X");
    if (gradients.size() != parameters.size()) fail_argument("each parameter needs one gradient");
    for (size_t i = 0; i < parameters.size(); ++i) {
      const PlacedParameter& parameter = binding_->placed(parameters[i]);
      const bool is_table = parameter.var.kind == VarKind::kTable;
      const VarDesc& gradient = var_in(context.block, gradients[i]);
      expect_var(gradient.shape == parameter.var.shape, gradient, "shaped like its parameter");
      result_.gradients.push_back(
          {&parameter,
           &context.value(gradients[i], is_table ? VarKind::kSparseRows : VarKind::kTensor)});
    }
    result_.is_sum = attr(context.op, "is_sum", false);
    for (const double max_norm : attr<std::vector<double>>(context.op, "max_norms", {})) {
      const Names clipped = attr<Names>(context.op, clip_attribute(result_.clips.size()));
      NormClip& clip = result_.clips.emplace_back(NormClip{{}, max_norm});
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (std::ranges::count(clipped, gradients[i]) != 0) clip.gradients.push_back(i);
      }
    }
  }

  void run() override {
    result_.examples = batch_.empty() ? 1 : row_count(*batch_.front());
    binding_->service->push(result_);
  }

 private:
  std::shared_ptr<ScopeBinding> binding_;
  std::vector<const Tensor*> batch_;
  StepResult result_;
};

// On a trainer, a program that was never transpiled, such as a clone for testing, must not quietly
// use the stale or missing local values.
void redirect_local_program(BlockDesc& block, const Scope& scope) {
  const std::shared_ptr<ScopeBinding> binding = ScopeBinding::of(scope);
  if (!binding || std::ranges::any_of(block.ops, is_service_read)) return;
  for (const OpDesc& op : block.ops) {
    // A trainer may run its startup program at any time, to no effect.
    if (op.inputs.empty() || op.type == "add_table_state") continue;
    for (const std::string& name : all_outputs(op)) {
      if (!binding->holds(name) || !var_in(block, name).is_parameter) continue;
      fail(ErrorCode::kFailedPrecondition,
           "this program would update {} locally, but the servers hold it; run the Fleet's "
           "main_program() instead, or call the scope's set",
           quote(name));
    }
  }
  read_from_service(block, binding->placement, std::nullopt);
}

// Returns whether `next` can share the round trip of `op`, which comes just before it.
bool can_join(const OpDesc& op, const OpDesc& next) {
  const Names written = all_outputs(op);
  return is_service_read(op) && next.type == kServiceLookup &&
         std::ranges::find_first_of(written, all_inputs(next)) == written.end() &&
         (op.type == "recv" || attr(op, "is_test", false) == attr(next, "is_test", false));
}

void join_round_trips(BlockDesc& block) {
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

void read_from_service(BlockDesc& block, const Placement& placement, std::optional<int> program) {
  Attributes attrs = {{"is_test", false}};
  if (program) attrs["program"] = int64_t{*program};
  merge_lookups(block);
  NameSet written;
  NameSet dense;
  std::optional<ptrdiff_t> first_use;
  for (OpDesc& op : block.ops) {
    for (const std::string& name : all_inputs(op)) {
      const auto placed = placement.find(name);
      if (placed == placement.end() || written.contains(name) || op.role == OpRole::kOptimize)
        continue;
      const VarDesc& var = var_in(block, name);
      expect_var(describe(var) == describe(placed->second.var), var,
                 describe(placed->second.var) + ", as on the servers");
      if (var.kind == VarKind::kTensor) {
        dense.insert(name);
      } else if (op.type == "lookup_table") {
        op.attrs["table_names"] = Names{name};
        op.attrs.insert(attrs.begin(), attrs.end());
        op = {kServiceLookup,
              {{"Ids", op.inputs["Ids"]}},
              {{"Outputs", op.outputs["Out"]}},
              op.attrs};
      }
      if (!first_use) first_use = &op - block.ops.data();
    }
    for (const std::string& name : all_outputs(op)) written.insert(name);
  }
  if (!first_use || dense.empty()) return;
  block.ops.insert(
      block.ops.begin() + *first_use,
      {.type = "recv", .outputs = {{"Out", {dense.begin(), dense.end()}}}, .attrs = attrs});
}

OpDesc send_op(int program, const SentGradients& sent) {
  OpDesc op{.type = "send", .role = OpRole::kBackward};
  Names parameters;
  for (const auto& [parameter, gradient] : sent.gradients) {
    parameters.push_back(parameter);
    op.inputs["X"].push_back(gradient);
  }
  if (sent.batch) op.inputs["Batch"] = {*sent.batch};
  op.attrs = {{"parameters", parameters}, {"program", int64_t{program}}};
  if (sent.is_sum) op.attrs["is_sum"] = true;
  std::vector<double> max_norms;
  for (const auto& [gradients, max_norm] : sent.clips) {
    op.attrs[clip_attribute(max_norms.size())] = gradients;
    max_norms.push_back(max_norm);
  }
  if (!max_norms.empty()) op.attrs["max_norms"] = max_norms;
  return op;
}

void register_service_ops(OpRegistry& registry) {
  for (const char* type : {"recv", kServiceLookup}) {
    registry.add({.type = type,
                  .kernel = make_kernel<ServiceReadKernel>,
                  .is_remote_read = true,
                  .on_host = true});
  }
  registry.add({.type = "send",
                .kernel = make_kernel<SendKernel>,
                .has_side_effect = true,
                .on_host = true,
                .shape_slots = {"Batch"}});
  registry.scope_rewrites.emplace_back(redirect_local_program);
  registry.rewrites.emplace_back(join_round_trips);
}

}  // namespace flotilla
