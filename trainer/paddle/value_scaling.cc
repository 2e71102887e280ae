#include "flotilla/trainer/paddle/value_scaling.h"

#include <algorithm>

#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/data/schema/value_sizes.h"
#include "flotilla/trainer/predictor.h"

namespace flotilla::paddle {
namespace {

// Row 0 stands for unknown ids, whose values make no difference.
Tensor factors_of(const ValueSizes& sizes, const std::vector<int64_t>& ids, DataType dtype) {
  Tensor factors;
  with_float_type(dtype, [&]<typename T>(T) {
    T* next = overwrite<T>(factors, {std::ssize(ids) + 1, 1});
    *next++ = 1;
    for (const int64_t id : ids) *next++ = static_cast<T>(sizes.scaled(id, 1));
  });
  return factors;
}

void scale_column(const Column& column, const std::vector<int64_t>& ids, BlockDesc& block,
                  Scope& scope) {
  const VarDesc values = var_in(block, values_feed(column));
  const auto declare_like_values = [&](const char* suffix) {
    VarDesc var = values;
    var.name += suffix;
    declare_var(block, var);
    return var.name;
  };
  const std::string looked_up = declare_like_values(".own_factors");
  const std::string product = declare_like_values(".unclipped");
  const std::string scaled = declare_like_values(".scaled");

  const std::string table = values.name + ".factors";
  const Tensor factors = factors_of(ValueSizes(column.value_sizes()), ids, values.dtype);
  declare_var(
      block, {.name = table, .dtype = values.dtype, .shape = factors.shape(), .persistable = true});
  scope.set(table, factors);

  for (OpDesc& op : block.ops) {
    for (auto& [slot, names] : op.inputs) std::ranges::replace(names, values.name, scaled);
  }
  block.ops.insert(
      block.ops.begin(),
      {{"lookup_table", {{"W", {table}}, {"Ids", {ids_feed(column)}}}, {{"Out", {looked_up}}}},
       {"elementwise_mul", {{"X", {values.name}}, {"Y", {looked_up}}}, {{"Out", {product}}}},
       {"clip",
        {{"X", {product}}},
        {{"Out", {scaled}}},
        {{"min", -ValueSizes::kLargestValue}, {"max", ValueSizes::kLargestValue}}}});
}

}  // namespace

InferenceModel with_value_scaling(const InferenceModel& model, const std::vector<int64_t>& ids) {
  const auto stored = model.metadata.find(kSchemaKey);
  if (stored == model.metadata.end()) return model;
  const DataSchema schema = DataSchema::parse(stored->second);
  ProgramDesc desc = ProgramAccess::read(model.program);
  BlockDesc& block = desc.blocks.front();
  InferenceModel scaled = model;
  scaled.scope = model.scope.new_scope();
  for (const Column& column : SchemaAccess::of(schema).columns()) {
    if (column.has_value_sizes() && block.vars.contains(values_feed(column)))
      scale_column(column, ids, block, scaled.scope);
  }
  scaled.program = ProgramAccess::make(std::move(desc));
  return scaled;
}

}  // namespace flotilla::paddle
