#include "flotilla/runtime/registry/shape_context.h"

#include <algorithm>

#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

void expect_same_type(const VarDesc& var, const VarDesc& other) {
  expect_var(var.kind == other.kind && var.dtype == other.dtype, var,
             fmt::format("of the same type as {}, {}", quote(other.name), describe(other)));
}

}  // namespace

void expect_var(bool holds, const VarDesc& var, std::string_view expected) {
  if (!holds) {
    fail_argument("{} should be {}, but it is {}", quote(var.name), expected, describe(var));
  }
}

const VarDesc& ShapeContext::input(std::string_view slot) const {
  return var_in(block_, name_in(op_.inputs, slot));
}

const VarDesc& ShapeContext::float_input(std::string_view slot) const {
  const VarDesc& var = input(slot);
  expect_var(var.kind == VarKind::kTensor && is_float(var.dtype), var,
             "a float32 or float64 tensor");
  return var;
}

const VarDesc& ShapeContext::input_typed_as(std::string_view slot, const VarDesc& other) const {
  const VarDesc& var = input(slot);
  expect_same_type(var, other);
  return var;
}

std::vector<VarDesc> ShapeContext::inputs(std::string_view slot) const {
  std::vector<VarDesc> vars;
  for (const std::string& name : names_in(op_.inputs, slot)) {
    vars.push_back(var_in(block_, name));
    expect_same_type(vars.back(), vars.front());
  }
  if (vars.empty()) fail_argument("the slot '{}' takes one or more variables, but has none", slot);
  return vars;
}

void ShapeContext::set_output(std::string_view slot, const VarDesc& model) {
  set_outputs(slot, {model});
}

void ShapeContext::set_outputs(std::string_view slot, const std::vector<VarDesc>& models) {
  const Names& names = names_in(op_.outputs, slot);
  if (names.size() != models.size()) {
    fail_argument("the slot '{}' takes {} outputs, but has {}", slot, models.size(), names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    outputs_.try_emplace(names[i], VarDesc{.name = names[i],
                                           .kind = models[i].kind,
                                           .dtype = models[i].dtype,
                                           .shape = models[i].shape,
                                           .lod_level = models[i].lod_level});
  }
}

void ShapeContext::set_output_in_place(std::string_view slot, std::string_view input_slot) {
  const VarDesc& var = input(input_slot);
  if (name_in(op_.outputs, slot) != var.name) {
    fail_argument("the slots '{}' and '{}' must be the same variable", input_slot, slot);
  }
  set_output(slot, var);
}

const VarDesc* ShapeContext::inferred(std::string_view name) const {
  const auto found = outputs_.find(name);
  return found == outputs_.end() ? nullptr : &found->second;
}

}  // namespace flotilla
