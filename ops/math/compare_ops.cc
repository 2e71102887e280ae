// Comparisons and logic, whose results are bool, and the where op, which chooses by such a result.
#include "flotilla/ops/support/broadcast.h"
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Each of these ops is true for some of the ways in which its operands can relate.
struct Comparison {
  bool if_less;
  bool if_equal;
  bool if_greater;
  bool if_unordered;  // One of them is NaN.
};

constexpr std::pair<const char*, Comparison> kComparisons[] = {
    {"equal", {false, true, false, false}},        {"not_equal", {true, false, true, true}},
    {"less_than", {true, false, false, false}},    {"less_equal", {true, true, false, false}},
    {"greater_than", {false, false, true, false}}, {"greater_equal", {false, true, true, false}}};

void infer_comparison(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  expect_var(x.kind == VarKind::kTensor, x, "a dense tensor");
  VarDesc out = Broadcast({x.shape, context.input_typed_as("Y", x).shape}).result_of(x);
  out.dtype = kBool;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct CompareKernel : Kernel {
  explicit CompareKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        broadcast({context.input_desc("X").shape, context.input_desc("Y").shape}) {
    for (const auto& [type, known] : kComparisons) {
      if (context.op.type == type) comparison = known;
    }
  }

  void run() override {
    const Shape shape = broadcast.result_shape({x.shape(), y.shape()});
    const Tensor whole_x = broadcast.expand<Device, T>(0, x, shape);
    const Tensor whole_y = broadcast.expand<Device, T>(1, y, shape);
    const T* a = data<T>(whole_x);
    const T* b = data<T>(whole_y);
    bool* to = overwrite_like<bool>(out, whole_x);
    const Comparison is = comparison;
    Device::for_each(out.size(), [=] FLOTILLA_DEVICE(int64_t i) {
      const bool if_not_less =
          a[i] > b[i] ? is.if_greater : (a[i] == b[i] ? is.if_equal : is.if_unordered);
      to[i] = a[i] < b[i] ? is.if_less : if_not_less;
    });
  }

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  Broadcast broadcast;
  Comparison comparison = {};
};

std::unique_ptr<Kernel> compare_kernel(const KernelContext& context) {
  return kernel_for_type<CompareKernel>(context.input_desc("X").dtype, context);
}

void infer_where(ShapeContext& context) {
  const VarDesc& x = context.input("X");
  const VarDesc& condition = context.input("Condition");
  expect_var(x.kind == VarKind::kTensor, x, "a dense tensor");
  expect_var(condition.dtype == kBool, condition, "bool");
  context.set_output(
      "Out",
      Broadcast({x.shape, context.input_typed_as("Y", x).shape, condition.shape}).result_of(x));
}

// What the where op and its gradient op share. The condition is on the host, as all bools are.
struct ChoiceKernel : Kernel {
  explicit ChoiceKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        condition(context.input("Condition")),
        broadcast({context.input_desc("X").shape, context.input_desc("Y").shape,
                   context.input_desc("Condition").shape}) {}

  // Returns the condition at the result's shape.
  Tensor whole_condition() const {
    return broadcast.expand_bools(
        2, condition, broadcast.result_shape({x.shape(), y.shape(), condition.shape()}));
  }

  const Tensor& x;
  const Tensor& y;
  const Tensor& condition;
  Broadcast broadcast;
};

template <typename Device, typename T>
struct WhereKernel : ChoiceKernel {
  explicit WhereKernel(const KernelContext& context)
      : ChoiceKernel(context), out(context.output("Out")) {}

  void run() override {
    const Tensor whole = whole_condition();
    const std::shared_ptr<const bool> uploaded = Device::upload(whole.values<bool>());
    const Tensor whole_x = broadcast.expand<Device, T>(0, x, whole.shape());
    const Tensor whole_y = broadcast.expand<Device, T>(1, y, whole.shape());
    const bool* holds = uploaded.get();
    const T* a = data<T>(whole_x);
    const T* b = data<T>(whole_y);
    T* to = overwrite_like<T>(out, whole_x);
    Device::for_each(out.size(),
                     [=] FLOTILLA_DEVICE(int64_t i) { to[i] = holds[i] ? a[i] : b[i]; });
  }

  Tensor& out;
};

template <typename Device, typename T>
struct WhereGradKernel : ChoiceKernel {
  explicit WhereGradKernel(const KernelContext& context)
      : ChoiceKernel(context),
        out_gradient(context.input("Out@GRAD")),
        gradients{context.optional_output("X@GRAD"), context.optional_output("Y@GRAD")} {}

  void run() override {
    const Tensor whole = whole_condition();
    const std::shared_ptr<const bool> uploaded = Device::upload(whole.values<bool>());
    const bool* holds = uploaded.get();
    const T* d = gradient_data<T>(out_gradient, whole.shape());
    for (size_t operand = 0; operand < gradients.size(); ++operand) {
      if (gradients[operand] == nullptr) continue;
      T* to = overwrite_like<T>(*gradients[operand], out_gradient);
      const bool chosen_if = operand == 0;
      Device::for_each(whole.size(), [=] FLOTILLA_DEVICE(int64_t i) {
        to[i] = holds[i] == chosen_if ? d[i] : T{0};
      });
      broadcast.add_up<Device, T>(operand, (operand == 0 ? x : y).shape(), *gradients[operand]);
    }
  }

  const Tensor& out_gradient;
  std::array<Tensor*, 2> gradients;
};

}  // namespace

void register_compare_ops(TargetRegistry& registry) {
  for (const auto& [type, comparison] : kComparisons)
    registry.add({.type = type, .infer = infer_comparison, .kernel = compare_kernel});
  registry.add({.type = "where",
                .infer = infer_where,
                .gradient = gradient_op({"Condition", "X", "Y"}, {"X", "Y"}),
                .kernel = any_type_kernel<WhereKernel>});
  registry.add({.type = "where_grad", .kernel = float_kernel<WhereGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace {

Variable append_comparison(const char* type, const Variable& x, const Variable& y) {
  return append_layer(type, {{"X", {x}}, {"Y", {y}}});
}

Variable as_bool(const Variable& x) { return x.dtype() == kBool ? x : layers::cast(x, kBool); }

}  // namespace

namespace layers {

Variable equal(const Variable& x, const Variable& y) { return append_comparison("equal", x, y); }
Variable not_equal(const Variable& x, const Variable& y) {
  return append_comparison("not_equal", x, y);
}
Variable less_than(const Variable& x, const Variable& y) {
  return append_comparison("less_than", x, y);
}
Variable less_equal(const Variable& x, const Variable& y) {
  return append_comparison("less_equal", x, y);
}
Variable greater_than(const Variable& x, const Variable& y) {
  return append_comparison("greater_than", x, y);
}
Variable greater_equal(const Variable& x, const Variable& y) {
  return append_comparison("greater_equal", x, y);
}

Variable logical_not(const Variable& x) { return equal(as_bool(x), fill_constant({}, kBool, 0)); }

Variable logical_and(const Variable& x, const Variable& y) {
  const Variable first = as_bool(x);
  return where(first, as_bool(y), first);
}

Variable logical_or(const Variable& x, const Variable& y) {
  const Variable first = as_bool(x);
  return where(first, first, as_bool(y));
}

Variable where(const Variable& condition, const Variable& x, const Variable& y) {
  return append_layer("where", {{"Condition", {condition}}, {"X", {x}}, {"Y", {y}}});
}

}  // namespace layers
#endif

}  // namespace flotilla
