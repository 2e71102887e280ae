#include "flotilla/trainer/models/click_model.h"

#include "flotilla/ops/layers.h"
#include "flotilla/trainer/data/batch_reader.h"

namespace flotilla {
namespace {

class Inputs {
 public:
  Inputs(const Schema& schema, DataType dtype) : dtype_(dtype) {
    if (schema.dense_width != 0) {
      dense = all.emplace_back(layers::data(kDenseFeed, {-1, schema.dense_width}, dtype));
    }
    for (const std::string& slot : schema.slots) {
      ids_.push_back(all.emplace_back(layers::data(slot, {-1, 1}, kInt64, {.lod_level = 1})));
      if (!schema.weighted) continue;
      values_.push_back(
          all.emplace_back(layers::data(values_feed(slot), {-1, 1}, dtype, {.lod_level = 1})));
    }
  }

  // For each slot, the weighted sum of its ids' rows in one table.
  std::vector<Variable> pooled(int64_t width, const ParamAttr& table) const {
    std::vector<Variable> sums;
    for (size_t s = 0; s < ids_.size(); ++s) {
      Variable rows =
          layers::sparse_embedding(ids_[s], width, {.param_attr = table, .dtype = dtype_});
      if (!values_.empty()) rows = layers::elementwise_mul(rows, values_[s]);
      sums.push_back(layers::sequence_pool(rows, "sum"));
    }
    return sums;
  }

  std::vector<Variable> all;
  std::optional<Variable> dense;

 private:
  DataType dtype_;
  std::vector<Variable> ids_;
  std::vector<Variable> values_;
};

Variable linear_logit(const Inputs& inputs, const ModelOptions& options) {
  const Initializer zero = initializer::constant(0);
  std::vector<Variable> terms = inputs.pooled(1, {"weights", zero});
  if (inputs.dense) {
    terms.push_back(
        layers::fc(*inputs.dense, 1, {.param_attr = {"dense_weights", zero}, .bias = false}));
  }
  return layers::elementwise_add(layers::sum(terms),
                                 layers::create_parameter({1}, options.dtype, {"bias", zero}));
}

Variable deep_logit(const Inputs& inputs, const ModelOptions& options) {
  std::vector<Variable> parts = inputs.pooled(options.embedding_dim, {"embedding"});
  if (inputs.dense) parts.push_back(*inputs.dense);
  Variable x = layers::concat(parts, 1);
  for (const int64_t size : options.hidden) x = layers::fc(x, size, {.act = "relu"});
  return layers::fc(x, 1);
}

}  // namespace

std::vector<std::string> model_names() { return {"lr", "dnn"}; }

ClickModel build_click_model(const Schema& schema, const ModelOptions& options) {
  if (options.name != "lr" && options.name != "dnn") {
    fail(ErrorCode::kConfiguration, "the model is {}; it must be one of {}", quote(options.name),
         join(model_names()));
  }
  const Inputs inputs(schema, options.dtype);
  const Variable logit =
      options.name == "lr" ? linear_logit(inputs, options) : deep_logit(inputs, options);
  const Variable label = layers::data(kLabelFeed, {-1, 1}, options.dtype);
  return {inputs.all, layers::sigmoid(logit),
          layers::mean(layers::sigmoid_cross_entropy_with_logits(logit, label))};
}

}  // namespace flotilla
