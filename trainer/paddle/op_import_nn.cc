// Import rules for activations, dropout, normalisation, embeddings, pooling and losses.
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/op_import.h"

namespace flotilla::paddle {
namespace {

ImportedOutputs import_leaky_relu(const ForeignOp& op) {
  return {layers::leaky_relu(op.input(), attr(op.desc, "alpha", 0.02))};
}

ImportedOutputs import_prelu(const ForeignOp& op) {
  return {layers::prelu(op.input(), op.input("Alpha"))};
}

ImportedOutputs import_softplus(const ForeignOp& op) {
  if (attr(op.desc, "beta", 1.0) != 1) fail_argument("its beta is not 1");
  return {layers::softplus(op.input())};
}

// In prediction, dropout only scales its input, and not even that if training has scaled it up.
ImportedOutputs import_dropout(const ForeignOp& op) {
  if (!attr(op.desc, "is_test", false)) fail_argument("it is set for training");
  if (attr<std::string>(op.desc, "dropout_implementation", "") == "upscale_in_train")
    return {op.input()};
  return {layers::scale(op.input(), 1 - attr(op.desc, "dropout_prob", 0.5))};
}

// Flotilla's op only normalises, so the scale and the bias become ops of their own.
ImportedOutputs import_layer_norm(const ForeignOp& op) {
  Variable out = append_layer("layer_norm", {{"X", {op.input()}}}, op.desc.attrs, {"Y"}).front();
  const Shape shape = out.shape();
  const size_t first_axis = resolve_axis(attr<int64_t>(op.desc, "begin_norm_axis", 1), shape);
  const Shape normalised_shape(shape.begin() + first_axis, shape.end());
  if (op.inputs.contains("Scale"))
    out = layers::elementwise_mul(out, layers::reshape(op.input("Scale"), normalised_shape));
  if (op.inputs.contains("Bias"))
    out = layers::elementwise_add(out, layers::reshape(op.input("Bias"), normalised_shape));
  return {out};
}

// Computes (x - mean) * scale / sqrt(variance + epsilon) + bias from the stored statistics.
ImportedOutputs import_batch_norm(const ForeignOp& op) {
  const auto is_set = [&](const char* flag) { return attr(op.desc, flag, false); };
  if (is_set("trainable_statistics") || !(is_set("is_test") || is_set("use_global_stats")))
    fail_argument("it is set for training");
  const int channel_axis = attr<std::string>(op.desc, "data_layout", "NCHW") == "NHWC" ? -1 : 1;
  const double epsilon = attr(op.desc, "epsilon", 1e-5);
  const Variable deviation = layers::sqrt(layers::scale(op.input("Variance"), 1, epsilon));
  const Variable centred = layers::elementwise_sub(op.input(), op.input("Mean"), channel_axis);
  const Variable factor = layers::elementwise_div(op.input("Scale"), deviation);
  const Variable& bias = op.input("Bias");
  const Variable scaled = layers::elementwise_mul(centred, factor, channel_axis);
  return {layers::elementwise_add(scaled, bias, channel_axis)};
}

ImportedOutputs import_top_k(const ForeignOp& op) {
  const Shape shape = op.input().shape();
  if (resolve_axis(attr<int64_t>(op.desc, "axis", -1), shape) + 1 != shape.size())
    fail_argument("its axis is not the last");
  const TopK found = layers::topk(op.input(), attr<int64_t>(op.desc, "k"));
  return {found.values, found.indices};
}

ImportedOutputs import_auc(const ForeignOp& op) {
  if (attr<std::string>(op.desc, "curve", "ROC") != "ROC") fail_argument("its curve is not ROC");
  const AucOptions options{attr<int64_t>(op.desc, "num_thresholds", 4095),
                           attr<int64_t>(op.desc, "slide_steps", 1), op.input("StatPos").name(),
                           op.input("StatNeg").name()};
  return {layers::auc(op.input("Predict"), op.input("Label"), options).value};
}

ImportedOutputs import_softmax_loss(const ForeignOp& op) {
  const Shape shape = op.input("Logits").shape();
  if (resolve_axis(attr<int64_t>(op.desc, "axis", -1), shape) + 1 != shape.size())
    fail_argument("its axis is not the last");
  const auto layer = attr(op.desc, "use_softmax", true) ? layers::softmax_with_cross_entropy
                                                        : layers::cross_entropy;
  return {
      layer(op.input("Logits"), op.input("Label"),
            {attr(op.desc, "soft_label", false), attr<int64_t>(op.desc, "ignore_index", -100)})};
}

void add_loss_rules(ImportRules& rules) {
  rules["auc"] = {{"Predict", "Label", "StatPos", "StatNeg"},
                  {"curve", "num_thresholds", "slide_steps"},
                  import_auc,
                  {"AUC"}};
  rules["bce_loss"] = {{"X", "Label"}, {}};
  rules["cross_entropy"] = {{"X", "Label"}, {"soft_label", "ignore_index"}, {}, {"Y"}};
  rules["log_loss"] = {{"Predicted", "Labels"}, {"epsilon"}, {}, {"Loss"}};
  rules["sigmoid_cross_entropy_with_logits"] = {{"X", "Label"}, {"ignore_index", "normalize"}};
  rules["softmax_with_cross_entropy"] = {
      {"Logits", "Label"},
      {"soft_label", "ignore_index", "axis", "use_softmax", "numeric_stable_mode"},
      import_softmax_loss,
      {"Loss"}};
}

ImportedOutputs import_lookup(const ForeignOp& op) {
  Variable ids = op.input("Ids");
  const int64_t padding = attr<int64_t>(op.desc, "padding_idx", -1);
  if (op.input("W").desc().kind == VarKind::kTensor) {
    return {layers::lookup(op.input("W"),
                           op.desc.type == "lookup_table" ? layers::squeeze(ids, {-1}) : ids,
                           padding == -1 ? std::nullopt : std::optional(padding))};
  }
  if (op.desc.type == "lookup_table_v2") {
    // Version 1 wants a last dimension of 1. In a reshape, 0 keeps the input's dimension.
    Shape with_trailing_one(ids.shape().size(), 0);
    with_trailing_one.push_back(1);
    ids = layers::reshape(ids, with_trailing_one);
  }
  // A table that came from a dense embedding has a "height" attribute, which bounds its ids.
  Attributes attrs = op.input("W").desc().attrs;
  attrs["is_test"] = true;
  if (padding != -1) attrs["padding_idx"] = padding;
  return {append_layer("lookup_table", {{"W", {op.input("W")}}, {"Ids", {ids}}}, attrs)};
}

}  // namespace

void add_nn_import_rules(ImportRules& rules) {
  add_loss_rules(rules);
  const Names x = {"X"};
  rules["batch_norm"] = {.inputs = {"X", "Scale", "Bias", "Mean", "Variance"},
                         .attributes = {"epsilon", "data_layout", "is_test", "momentum",
                                        "trainable_statistics", "use_global_stats"},
                         .convert = import_batch_norm,
                         .outputs = {"Y"}};
  rules["conv2d"] = {
      .inputs = {"Input", "Filter"},
      .attributes = {"strides", "paddings", "padding_algorithm", "dilations", "groups"},
      .outputs = {"Output"}};
  rules["pool2d"] = {x, {"pooling_type", "ksize", "strides", "paddings", "padding_algorithm"}};
  rules["prelu"] = {{"X", "Alpha"}, {"mode"}, import_prelu};
  rules["softplus"] = {x, {"beta", "threshold"}, import_softplus};
  rules["top_k_v2"] = {x, {"k", "axis"}, import_top_k, {"Out", "Indices"}};
  rules["dropout"] = {x, {"dropout_prob", "dropout_implementation", "is_test"}, import_dropout};
  rules["layer_norm"] = {.inputs = {"X", "Scale", "Bias"},
                         .attributes = {"begin_norm_axis", "epsilon"},
                         .convert = import_layer_norm,
                         .outputs = {"Y"}};
  rules["leaky_relu"] = {x, {"alpha"}, import_leaky_relu};
  rules["sequence_pool"] = {x, {"pooltype", "pad_value"}};
  rules["softmax"] = {x, {"axis"}};
  for (const char* type : {"gelu", "relu", "sigmoid", "tanh"}) rules[type] = {x, {}};
  for (const char* type : {"lookup_table", "lookup_table_v2"})
    rules[type] = {{"W", "Ids"}, {"padding_idx"}, import_lookup};
}

}  // namespace flotilla::paddle
