#include "flotilla/trainer/paddle/op_import.h"

#include <set>

namespace flotilla::paddle {
namespace {

ImportRules all_import_rules() {
  ImportRules rules;
  add_math_import_rules(rules);
  add_shape_import_rules(rules);
  add_nn_import_rules(rules);
  return rules;
}

}  // namespace

const Variable& ForeignOp::input(const std::string& slot) const {
  name_in(desc.inputs, slot);  // This throws unless the slot has exactly one variable.
  return inputs.at(slot).front();
}

Sizes ForeignOp::sizes(const std::string& slot, const Shape& shape) const {
  if (!inputs.contains(slot)) return {shape.begin(), shape.end()};
  Sizes all;
  for (const Variable& size : inputs.at(slot)) {
    const OpDesc* source = writer_of(global_block_of(size.program()), size.name());
    const bool is_known =
        source != nullptr && source->type == "fill_constant" && !is_float(size.dtype());
    all.push_back(is_known ? Size(static_cast<int64_t>(attr<double>(*source, "value")))
                           : Size(size));
  }
  return all;
}

const ImportRule* import_rule(std::string_view type) {
  static const ImportRules rules = all_import_rules();
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : &found->second;
}

bool is_immaterial(std::string_view attribute, const std::optional<Attribute>& value) {
  // These attributes are bookkeeping, choose a kernel, or say how the model was trained.
  static const std::set<std::string_view> always_ignored = {
      "op_callstack",   "op_device",   "op_namescope", "op_role",
      "op_role_var",    "infer_flags", "force_cpu",    "place_type",
      "use_cudnn",      "use_mkldnn",  "entry",        "entry_config",
      "epmap",          "fix_seed",    "grad_inplace", "height_sections",
      "is_distributed", "is_sparse",   "is_test",      "remote_prefetch",
      "seed",           "slot",        "table_class",  "table_names",
      "trainer_id"};
  // These attributes control quantisation, fusion and layout, and these values switch them off.
  static const Attributes off_values = {{"Scale_out", 1.0},
                                        {"Scale_x", 1.0},
                                        {"Scale_y", 1.0},
                                        {"scale_out", 1.0},
                                        {"scale_x", 1.0},
                                        {"scale_y", std::vector{1.0}},
                                        {"force_fp32_output", false},
                                        {"fuse_with_relu", false},
                                        {"use_quantizer", false},
                                        {"with_quant_attr", false},
                                        {"approximate", false},
                                        {"adaptive", false},
                                        {"ceil_mode", false},
                                        {"exclusive", true},
                                        {"global_pooling", false},
                                        {"largest", true},
                                        {"sorted", true},
                                        {"head_number", int64_t{1}},
                                        {"in_dtype", int64_t{-1}},
                                        {"out_dtype", int64_t{-1}},
                                        {"data_format", std::string("AnyLayout")},
                                        {"mkldnn_data_type", std::string("float32")},
                                        {"x_data_format", std::string()},
                                        {"y_data_format", std::string()}};
  if (attribute.starts_with("fused_")) return value == Attribute(Shape());
  if (attribute == "data_format" && value == Attribute(std::string("NCHW"))) return true;
  if (always_ignored.contains(attribute)) return true;
  const auto off_value = off_values.find(attribute);
  return off_value != off_values.end() && value == off_value->second;
}

}  // namespace flotilla::paddle
