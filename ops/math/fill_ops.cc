// Ops that make values from nothing: constants, random numbers and empty tables.
#include <cmath>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/typed_kernel.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

Distribution distribution_of(const OpDesc& op, std::string_view type) {
  using Kind = Distribution::Kind;
  if (type == "fill_constant") return {Kind::kConstant, attr(op, "value", 0.0)};
  if (type == "gaussian_random")
    return {Kind::kNormal, attr(op, "mean", 0.0), attr(op, "std", 1.0)};
  if (type != "uniform_random") fail_argument("{} is not a way to fill a table", quote(type));
  const double low = attr(op, "min", -1.0);
  return {Kind::kUniform, low, attr(op, "max", 1.0) - low};
}

Random random_of(const KernelContext& context) {
  const auto seed = attr(context.op, "seed", static_cast<int64_t>(context.program.random_seed()));
  return Random(hash_text(name_in(context.op.outputs, "Out"), seed));
}

VarDesc described_by_attrs(const OpDesc& op) {
  return {.dtype = parse_dtype(attr<std::string>(op, "dtype")), .shape = attr<Shape>(op, "shape")};
}

void infer_fill(ShapeContext& context) {
  const OpDesc& op = context.op();
  const VarDesc out = described_by_attrs(op);
  if (element_count(out.shape) == kUnknownDim) {
    fail_argument("every dimension must be known, but the shape is {}", shape_text(out.shape));
  }
  if (out.dtype == kInt64 && !(std::abs(attr(op, "value", 0.0)) <= 0x1p53)) {
    fail_argument("{} is not a whole number within 2^53", attr(op, "value", 0.0));
  }
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct FillKernel : Kernel {
  explicit FillKernel(const KernelContext& context)
      : out(context.output("Out")),
        shape(attr<Shape>(context.op, "shape")),
        distribution(distribution_of(context.op, context.op.type)),
        random(random_of(context)) {}

  void run() override {
    T* to = overwrite<T>(out, shape);
    Device::for_each(out.size(), [to, from = distribution, key = random] FLOTILLA_DEVICE(
                                     int64_t i) { to[i] = static_cast<T>(from.draw(key, i)); });
  }

  Tensor& out;
  Shape shape;
  Distribution distribution;
  Random random;
};

template <typename Device, typename T>
struct AssignValueKernel : Kernel {
  explicit AssignValueKernel(const KernelContext& context) : out(context.output("Out")) {
    using Stored = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const auto stored = attr<std::vector<Stored>>(context.op, "values");
    value = Tensor::from<T>(attr<Shape>(context.op, "shape"), {stored.begin(), stored.end()});
  }

  void run() override { out = value = moved(value, current_accelerator); }

  Tensor& out;
  Tensor value;
};

void infer_create_table(ShapeContext& context) {
  VarDesc table = described_by_attrs(context.op());
  table.kind = VarKind::kTable;
  context.set_output("Out", table);
}

// Makes an empty table whose rows start as the fill op named by "initializer" would make them.
struct CreateTableKernel : Kernel {
  explicit CreateTableKernel(const KernelContext& context)
      : var(context.output_desc("Out")),
        out(context.value(var.name, VarKind::kTable)),
        distribution(distribution_of(context.op, attr<std::string>(context.op, "initializer"))),
        random(random_of(context)) {}

  void run() override {
    const OpDesc own{.attrs = var.attrs};
    out.table = std::make_unique<SparseTable>(
        var.dtype, var.shape[1], distribution, random,
        TableLimits{attr<int64_t>(own, "min_count", 1), attr(own, "probability", 1.0),
                    attr<int64_t>(own, "max_rows", 0)});
  }

  VarDesc var;
  Value& out;
  Distribution distribution;
  Random random;
};

// Gives every row of a table room for one of an optimizer's states.
struct AddTableStateKernel : Kernel {
  explicit AddTableStateKernel(const KernelContext& context)
      : value(context.value(name_in(context.op.inputs, "W"), VarKind::kTable)),
        state(attr<std::string>(context.op, "state")),
        initial_value(attr(context.op, "value", 0.0)) {}

  void run() override { value.table->add_state(state, initial_value); }

  Value& value;
  std::string state;
  double initial_value;
};

OpDesc fill_constant_op(const Shape& shape, DataType dtype, double value) {
  return {.type = "fill_constant",
          .attrs = {{"shape", shape}, {"dtype", std::string(dtype_name(dtype))}, {"value", value}}};
}

}  // namespace

void register_fill_ops(TargetRegistry& registry) {
  registry.add(
      {.type = "fill_constant", .infer = infer_fill, .kernel = any_type_kernel<FillKernel>});
  for (const char* type : {"uniform_random", "gaussian_random"}) {
    registry.add({.type = type, .infer = infer_fill, .kernel = float_kernel<FillKernel>});
  }
  registry.add(
      {.type = "assign_value", .infer = infer_fill, .kernel = any_type_kernel<AssignValueKernel>});
  registry.add({.type = "create_table",
                .infer = infer_create_table,
                .kernel = make_kernel<CreateTableKernel>,
                .on_host = true});
  registry.add({.type = "add_table_state",
                .infer = [](ShapeContext& context) { context.set_output_in_place("Out", "W"); },
                .kernel = make_kernel<AddTableStateKernel>,
                .in_place = true,
                .on_host = true});
  registry.backward_ops.ones = [](const VarDesc& gradient) {
    OpDesc op = fill_constant_op(gradient.shape, gradient.dtype, 1);
    op.outputs["Out"] = {gradient.name};
    return op;
  };
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::fill_constant(const Shape& shape, DataType dtype, double value) {
  return append_layer("fill_constant", {}, fill_constant_op(shape, dtype, value).attrs);
}
#endif

}  // namespace flotilla
