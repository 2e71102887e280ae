#include "flotilla/trainer/parameters/check_step_op.h"

#include <algorithm>
#include <cmath>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

class CheckStepKernel : public Kernel {
 public:
  explicit CheckStepKernel(const KernelContext& context)
      : count_(find_resource<StepCount>(context.scope)) {
    if (!count_) count_ = std::make_shared<StepCount>();
    for (const std::string& loss : names_in(context.op.inputs, "Loss"))
      watched_.emplace_back("the loss " + quote(loss), &context.value(loss).tensor);
    const Names parameters = attr<Names>(context.op, "parameters");
    const Names& gradients = names_in(context.op.inputs, "X");
    if (gradients.size() != parameters.size()) fail_argument("each parameter needs one gradient");
    for (size_t i = 0; i < gradients.size(); ++i) {
      const bool is_sparse = var_in(context.block, gradients[i]).kind == VarKind::kSparseRows;
      const Value& value =
          context.value(gradients[i], is_sparse ? VarKind::kSparseRows : VarKind::kTensor);
      watched_.emplace_back("the gradient of " + quote(parameters[i]),
                            is_sparse ? &value.rows.values : &value.tensor);
    }
  }

  void run() override {
    if (count_->awaits_resume)
      fail(ErrorCode::kFailedPrecondition,
           "with checkpoints or slices, call resume before the first step");
    for (const auto& [name, tensor] : watched_) {
      const std::optional<double> bad = first_non_finite(*tensor);
      if (!bad) continue;
      fail(ErrorCode::kBadData,
           "training diverged: {} became {} at step {}, which was not applied; lower the learning "
           "rate, or scale the "
           "data's values down",
           name, std::isnan(*bad) ? "NaN" : "infinite", count_->total + 1);
    }
    ++count_->total;
    ++count_->in_this_run;
  }

 private:
  std::shared_ptr<StepCount> count_;
  std::vector<std::pair<std::string, const Tensor*>> watched_;
};

// Dense gradients that are not sent have no other reason to leave the device. So each is reduced
// there to one number, which is non-finite if any of its elements is.
void check_on_device(BlockDesc& block) {
  const auto find = [&](const char* type) {
    return std::ranges::find(block.ops, type, &OpDesc::type);
  };
  if (find("check_step") == block.ops.end() || find("send") != block.ops.end()) return;
  const ptrdiff_t at = find("check_step") - block.ops.begin();
  std::vector<OpDesc> summaries;
  for (std::string& name : block.ops[at].inputs["X"]) {
    const VarDesc gradient = var_in(block, name);
    if (gradient.kind != VarKind::kTensor) continue;
    name = non_finite_summary_name(name);
    declare_var(block, {.name = name, .dtype = gradient.dtype, .shape = {1}});
    summaries.push_back({"non_finite", {{"X", {gradient.name}}}, {{"Out", {name}}}});
  }
  block.ops.insert(block.ops.begin() + at, summaries.begin(), summaries.end());
}

}  // namespace

void insert_step_check(BlockDesc& block) {
  OpDesc op{.type = "check_step", .role = OpRole::kBackward};
  if (const std::optional<std::string> loss = loss_of(block)) op.inputs["Loss"] = {*loss};
  Names parameters;
  for (const auto& [parameter, gradient] : trained_parameters(block)) {
    parameters.push_back(parameter);
    op.inputs["X"].push_back(gradient);
  }
  op.attrs["parameters"] = std::move(parameters);
  // It goes after the last op that makes a gradient. With several optimizers, that op follows some
  // updates.
  const auto writes_gradient = [&](const OpDesc& other) {
    const Names written = all_outputs(other);
    return std::ranges::find_first_of(written, op.inputs["X"]) != written.end();
  };
  const auto last = std::find_if(block.ops.rbegin(), block.ops.rend(), writes_gradient);
  block.ops.insert(last.base(), std::move(op));
}

void register_check_step_op(OpRegistry& registry) {
  registry.add({.type = "check_step",
                .kernel = make_kernel<CheckStepKernel>,
                .has_side_effect = true,
                .on_host = true});
  registry.device_rewrites.emplace_back(check_on_device);
}

}  // namespace flotilla
