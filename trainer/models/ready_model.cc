#include "flotilla/trainer/models/ready_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/defaults.h"

namespace flotilla {
namespace {

// An embedding of a rarer id learns its few rows by heart.
constexpr int64_t kEmbeddingMinCount = 10;

// Every row trains the numbers' factors, and at the full rate they drown out the ids'.
constexpr double kDenseFactorRate = 0.1;

constexpr std::array<std::pair<const char*, ModelParts>, 5> kModels = {
    {{"lr", {true, false, false}},
     {"fm", {true, true, false}},
     {"dnn", {false, false, true}},
     {"wide-deep", {true, false, true}},
     {"deepfm", {true, true, true}}}};

// Each part gives a term of the logits.
class ModelBuilder {
 public:
  ModelBuilder(const DataSchema& schema, const SchemaInputs& inputs, const ModelOptions& options)
      : inputs_(inputs),
        options_(options),
        dtype_(schema.dtype()),
        outputs_(schema.loss() == Loss::kSoftmax ? std::ssize(schema.classes()) : 1) {}

  Variable logits(const ModelParts& parts) {
    std::vector<Variable> terms;
    if (parts.linear) terms.push_back(linear());
    if (parts.interactions || parts.deep) {
      rows_ = look_up(options_.embedding_dim, {"embedding"}, kEmbeddingMinCount);
      fields_ = pooled(rows_);
    }
    if (parts.interactions) terms.push_back(interactions());
    if (parts.deep) terms.push_back(deep());
    return layers::sum(terms);
  }

 private:
  // For each slot, its ids' rows times their values.
  std::vector<Variable> look_up(int64_t width, const ParamAttr& table,
                                int64_t usual_min_count) const {
    const TableLimits limits{options_.min_count.value_or(usual_min_count),
                             options_.admit_probability, options_.max_rows};
    std::vector<Variable> all;
    for (const SchemaInputs::Slot& slot : inputs_.slots) {
      const Variable rows = layers::sparse_embedding(
          slot.ids, width, {.param_attr = table, .dtype = dtype_, .limits = limits});
      all.push_back(slot.values ? layers::elementwise_mul(rows, *slot.values, 0) : rows);
    }
    return all;
  }

  static std::vector<Variable> pooled(std::vector<Variable> rows) {
    for (Variable& slot : rows) slot = layers::sequence_pool(slot, "sum");
    return rows;
  }

  Variable linear() const {
    const Initializer zero = initializer::constant(0);
    std::vector<Variable> terms = pooled(look_up(outputs_, {"weights", zero}, 1));
    if (inputs_.dense)
      terms.push_back(layers::fc(*inputs_.dense, outputs_,
                                 {.param_attr = {"dense_weights", zero}, .bias = false}));
    return layers::elementwise_add(layers::sum(terms),
                                   layers::create_parameter({outputs_}, dtype_, {"bias", zero}));
  }

  // The sum of all pairs' products is half of the sum's square less the sum of the squares. A slot
  // is one member of a pair, unless it is the only one: then each of its ids is.
  Variable interactions() const {
    std::vector<Variable> sums = fields_;
    std::vector<Variable> squares;
    squares.reserve(fields_.size() + 1);
    for (const Variable& field : fields_) {
      squares.push_back(fields_.size() == 1
                            ? layers::sequence_pool(layers::square(rows_.front()), "sum")
                            : layers::square(field));
    }
    if (const std::optional<Variable>& dense = inputs_.dense) {
      const Variable factors = layers::create_parameter(
          {dense->shape()[1], options_.embedding_dim}, dtype_,
          {"dense_factors", initializer::uniform(-0.01, 0.01), kDenseFactorRate});
      sums.push_back(layers::mul(*dense, factors));
      squares.push_back(layers::mul(layers::square(*dense), layers::square(factors)));
    }
    // Undamped, the noise of many members' pairs outweighs what they learn.
    const double damping = std::sqrt(2.0 / std::max<double>(sums.size(), 2));
    const Variable pairs = layers::scale(
        layers::elementwise_sub(layers::square(layers::sum(sums)), layers::sum(squares)),
        damping / 2);
    if (outputs_ == 1) return layers::reduce_sum(pairs, {1}, true);
    return layers::fc(pairs, outputs_, {.param_attr = {"class_factors"}, .bias = false});
  }

  Variable deep() const {
    std::vector<Variable> parts = fields_;
    if (inputs_.dense) parts.push_back(*inputs_.dense);
    Variable x = layers::concat(parts, 1);
    for (const int64_t size : options_.hidden) x = layers::fc(x, size, {.act = "relu"});
    return layers::fc(x, outputs_);
  }

  const SchemaInputs& inputs_;
  const ModelOptions& options_;
  DataType dtype_;
  int64_t outputs_;
  std::vector<Variable> rows_;    // Each slot's embeddings,
  std::vector<Variable> fields_;  // and their sum.
};

Variable row_losses(Loss loss, const Variable& logits, const Variable& label) {
  if (loss == Loss::kSquared) return layers::square_error_cost(logits, label);
  if (loss == Loss::kSoftmax) return layers::softmax_with_cross_entropy(logits, label);
  return layers::sigmoid_cross_entropy_with_logits(logits, label);
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(kModels.size());
  for (const auto& [name, parts] : kModels) names.emplace_back(name);
  return names;
}

ModelParts parts_of(const std::string& model_name) {
  for (const auto& [name, parts] : kModels) {
    if (name == model_name) return parts;
  }
  fail(ErrorCode::kConfiguration, "the model is {}; it must be one of {}", quote(model_name),
       join(model_names()));
}

ReadyModel build_model(const DataSchema& schema, const ModelOptions& options) {
  const SchemaInputs inputs = schema.add_inputs();
  const Variable logits = ModelBuilder(schema, inputs, options).logits(parts_of(options.name));
  return {inputs.all, inputs.label, logits,
          layers::mean(row_losses(schema.loss(), logits, inputs.label))};
}

Variable add_prediction(const ReadyModel& model, const DataSchema& schema) {
  const ProgramGuard guard(model.logits.program(), Program());
  if (schema.loss() == Loss::kSquared)
    return layers::scale(model.logits, schema.label_deviation(), schema.label_mean());
  return schema.loss() == Loss::kSoftmax ? layers::softmax(model.logits)
                                         : layers::sigmoid(model.logits);
}

}  // namespace flotilla
