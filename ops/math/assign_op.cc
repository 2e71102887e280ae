// The assign op, which gives a variable another's value without copying it.
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

void infer_assign(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  expect_var(x.kind == VarKind::kTensor, x, "a dense tensor");
  context.set_output("Out", x);
}

std::vector<OpDesc> assign_gradient(const GradientContext& context) {
  return {{"assign",
           {{"X", context.output_gradients("Out")}},
           {{"Out", context.input_gradients("X")}}}};
}

struct AssignKernel : Kernel {
  explicit AssignKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")) {}

  void run() override { out = x; }

  const Tensor& x;
  Tensor& out;
};

}  // namespace

void register_assign_op(TargetRegistry& registry) {
  registry.add({.type = "assign",
                .infer = infer_assign,
                .gradient = assign_gradient,
                .kernel = make_kernel<AssignKernel>,
                .in_place = true});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::identity(const Variable& x) { return append_layer("assign", {{"X", {x}}}); }

void layers::assign(const Variable& x, const Variable& output) {
  const VarDesc stored = output.desc();
  expect_var(stored.persistable && stored.stop_gradient && output.program() == x.program(), stored,
             "a variable from create_global_var, in the same program, to be assigned to");
  const Variable value = x.shape() == stored.shape ? x : reshape(x, stored.shape);
  output.block().append_op({"assign", {{"X", {value.name()}}}, {{"Out", {stored.name}}}});
}
#endif

}  // namespace flotilla
