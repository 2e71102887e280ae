#include "flotilla/runtime/registry/kernel.h"

#include "flotilla/runtime/registry/shape_context.h"

namespace flotilla {

const VarDesc& KernelContext::input_desc(std::string_view slot) const {
  return var_in(block, name_in(op.inputs, slot));
}

const VarDesc& KernelContext::output_desc(std::string_view slot) const {
  return var_in(block, name_in(op.outputs, slot));
}

Value& KernelContext::value(std::string_view name, VarKind kind) const {
  const VarDesc& var = var_in(block, name);
  const char* sparse = kind == VarKind::kTable ? "a table" : "sparse rows";
  expect_var(var.kind == kind, var, kind == VarKind::kTensor ? "a dense tensor" : sparse);
  return *values.at(var.name);
}

const Tensor& KernelContext::input(std::string_view slot) const {
  return value(name_in(op.inputs, slot)).tensor;
}

Tensor& KernelContext::output(std::string_view slot) const {
  return value(name_in(op.outputs, slot)).tensor;
}

std::vector<const Tensor*> KernelContext::inputs(std::string_view slot) const {
  std::vector<const Tensor*> tensors;
  for (const std::string& name : names_in(op.inputs, slot)) tensors.push_back(&value(name).tensor);
  return tensors;
}

std::vector<Tensor*> KernelContext::outputs(std::string_view slot) const {
  std::vector<Tensor*> tensors;
  for (const std::string& name : names_in(op.outputs, slot)) {
    tensors.push_back(name.empty() ? nullptr : &value(name).tensor);
  }
  return tensors;
}

Tensor* KernelContext::optional_output(std::string_view slot) const {
  return name_in(op.outputs, slot).empty() ? nullptr : &output(slot);
}

DataType KernelContext::float_type() const {
  for (const std::string& name : all_variables(op)) {
    if (const DataType dtype = var_in(block, name).dtype; is_float(dtype)) return dtype;
  }
  fail_argument("it needs float32 or float64 variables");
}

}  // namespace flotilla
