#include "flotilla/trainer/models/ready_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {
namespace {

// Every row trains the numbers' factors, and at the full rate they drown out the ids'.
constexpr double kDenseFactorRate = 0.1;

constexpr std::array<std::pair<const char*, ModelParts>, 6> kModels = {
    {{"lr", {true, false, false}},
     {"fm", {true, true, false}},
     {"dnn", {false, false, true}},
     {"wide-deep", {true, false, true}},
     {"deepfm", {true, true, true}},
     {"dcn", {true, false, true, true}}}};

// Each part gives a term of the logits.
//
// Inputs that a later day added belong to a later generation. They get parameters of their own,
// which start at zero, so that the earlier ones keep their shapes and no prediction moves.
class ModelBuilder {
 public:
  ModelBuilder(const DataSchema& schema, const SchemaInputs& inputs, const ModelOptions& options,
               const PartSettings& settings)
      : inputs_(inputs),
        options_(options),
        settings_(settings),
        dtype_(schema.dtype()),
        outputs_(std::ssize(schema.loss() == Loss::kSoftmax ? schema.classes() : schema.labels())),
        first_slots_(std::ranges::count(inputs.slots, 0, &SchemaInputs::Slot::generation)),
        numbers_(inputs.later_dense) {
    if (inputs.dense) numbers_.emplace(0, *inputs.dense);
  }

  Variable logits(const ModelParts& parts) {
    std::vector<Variable> terms;
    if (parts.linear) terms.push_back(linear());
    if (parts.has_embeddings()) {
      const ParamAttr table{.name = "embedding", .learning_rate = settings_.embedding_rate};
      rows_ =
          look_up(inputs_.slots, embedding_dim_of(options_), table, settings_.embedding_min_count);
      fields_ = pooled(rows_);
      for (size_t slot = 0; slot < fields_.size(); ++slot) squares_.push_back(square_of(slot));
    }
    if (parts.interactions) terms.push_back(interactions());
    if (parts.deep) {
      const std::map<int, Variable> joined = joined_inputs();
      terms.push_back(deep(joined));
      if (parts.cross) terms.push_back(cross(joined.at(0)));
    }
    return layers::sum(terms);
  }

  const std::vector<Variable>& squared_embeddings() const { return squares_; }

 private:
  ParamAttr dense(const std::string& name = {}, const Initializer& start = {},
                  double rate = 1) const {
    return {name, start, rate * settings_.dense_rate};
  }

  static std::string name_in(int generation, const std::string& name) {
    return generation == 0 ? name : fmt::format("{}.{}", name, generation);
  }

  // It makes no call of `fc`, whose count is in the names of the deep part's parameters.
  Variable later_product(const Variable& inputs, int64_t width, const std::string& name) const {
    return layers::mul(
        inputs, layers::create_parameter({inputs.shape()[1], width}, dtype_, dense(name, zero_)));
  }

  // For each slot, its ids' rows times their values.
  std::vector<Variable> look_up(const std::vector<SchemaInputs::Slot>& slots, int64_t width,
                                const ParamAttr& table, int64_t usual_min_count) const {
    const TableLimits limits{options_.min_count.value_or(usual_min_count),
                             options_.admit_probability, options_.max_rows};
    std::vector<Variable> all;
    for (const SchemaInputs::Slot& slot : slots) {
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

  // A slot is one member of a pair, unless it is the only one: then each of its ids is.
  Variable square_of(size_t slot) const {
    return first_slots_ == 1 && inputs_.slots[slot].generation == 0
               ? layers::sequence_pool(layers::square(rows_[slot]), "sum")
               : layers::square(fields_[slot]);
  }

  Variable linear() const {
    std::vector<SchemaInputs::Slot> slots = inputs_.slots;
    if (inputs_.buckets) slots.push_back({"", *inputs_.buckets});
    std::vector<Variable> terms =
        pooled(look_up(slots, outputs_, {"weights", zero_, settings_.weight_rate}, 1));
    for (const auto& [generation, numbers] : numbers_) {
      terms.push_back(generation == 0
                          ? layers::fc(numbers, outputs_,
                                       {.param_attr = dense("dense_weights", zero_), .bias = false})
                          : later_product(numbers, outputs_, name_in(generation, "dense_weights")));
    }
    return layers::elementwise_add(
        layers::sum(terms), layers::create_parameter({outputs_}, dtype_, dense("bias", zero_)));
  }

  // The sum of all pairs' products is half of the sum's square less the sum of the squares.
  Variable interactions() const {
    std::vector<Variable> sums = fields_;
    std::vector<Variable> squares = squares_;
    for (const auto& [generation, numbers] : numbers_) {
      const Initializer start = generation == 0 ? initializer::uniform(-0.01, 0.01) : zero_;
      const Variable factors = layers::create_parameter(
          {numbers.shape()[1], embedding_dim_of(options_)}, dtype_,
          dense(name_in(generation, "dense_factors"), start, kDenseFactorRate));
      sums.push_back(layers::mul(numbers, factors));
      squares.push_back(layers::mul(layers::square(numbers), layers::square(factors)));
    }
    // Undamped, the noise of many members' pairs outweighs what they learn.
    const double damping =
        std::sqrt(2.0 / std::max<double>(first_slots_ + (inputs_.dense ? 1 : 0), 2));
    const Variable pairs = layers::scale(
        layers::elementwise_sub(layers::square(layers::sum(sums)), layers::sum(squares)),
        damping / 2);
    if (outputs_ == 1) return layers::reduce_sum(pairs, {1}, true);
    return layers::fc(pairs, outputs_, {.param_attr = dense("class_factors"), .bias = false});
  }

  // Joins the embeddings and the numbers of each generation.
  std::map<int, Variable> joined_inputs() const {
    std::map<int, std::vector<Variable>> parts;
    for (size_t slot = 0; slot < fields_.size(); ++slot)
      parts[inputs_.slots[slot].generation].push_back(fields_[slot]);
    for (const auto& [generation, numbers] : numbers_) parts[generation].push_back(numbers);
    std::map<int, Variable> joined;
    for (const auto& [generation, own] : parts) joined.emplace(generation, layers::concat(own, 1));
    return joined;
  }

  Variable deep(const std::map<int, Variable>& joined) const {
    std::vector<int64_t> sizes = options_.hidden;
    sizes.push_back(outputs_);
    Variable x = joined.at(0);
    for (size_t layer = 0; layer < sizes.size(); ++layer) {
      const bool is_hidden = layer + 1 < sizes.size();
      const bool takes_later_inputs = layer == 0 && joined.size() > 1;
      x = layers::fc(x, sizes[layer],
                     {is_hidden && !takes_later_inputs ? "relu" : "", dense(), dense()});
      if (!takes_later_inputs) continue;
      for (const auto& [generation, inputs] : joined) {
        if (generation == 0) continue;
        x = layers::elementwise_add(
            x, later_product(inputs, sizes[0], name_in(generation, "deep_weights")));
      }
      if (is_hidden) x = layers::relu(x);
    }
    return x;
  }

  // Each layer gives x0 * (x W + b) + x. W has a low rank, so that its cost is linear in the width.
  Variable cross(const Variable& x0) const {
    constexpr int kLayers = 2;
    constexpr int64_t kRank = 32;
    const int64_t width = x0.shape()[1];
    Variable x = x0;
    for (int layer = 0; layer < kLayers; ++layer) {
      const std::string name = fmt::format("cross_{}", layer);
      const Variable narrow =
          layers::fc(x, std::min(kRank, width), {.param_attr = dense(name + ".v"), .bias = false});
      const Variable gates =
          layers::fc(narrow, width, {"", dense(name + ".u"), dense(name + ".b")});
      x = layers::elementwise_add(layers::elementwise_mul(x0, gates), x);
    }
    return layers::fc(x, outputs_, {.param_attr = dense("cross_weights", zero_), .bias = false});
  }

  const SchemaInputs& inputs_;
  const ModelOptions& options_;
  const PartSettings& settings_;
  const Initializer zero_ = initializer::constant(0);
  DataType dtype_;
  int64_t outputs_;
  int64_t first_slots_;              // How many slots the first generation has.
  std::map<int, Variable> numbers_;  // By generation.
  std::vector<Variable> rows_;       // Each slot's embeddings,
  std::vector<Variable> fields_;     // their sum,
  std::vector<Variable> squares_;    // and the sum of its members' squares.
};

// Returns slope * logit + offset for one output. For the squared loss it is in the label's units.
Variable calibrated(const Variable& logit, const DataSchema& schema, int output) {
  const auto [slope, offset] = calibration_of(SchemaAccess::of(schema), output);
  if (schema.loss() != Loss::kSquared)
    return slope == 1 && offset == 0 ? logit : layers::scale(logit, slope, offset);
  const double deviation = schema.label_deviation(output);
  return layers::scale(logit, slope * deviation, schema.label_mean(output) + offset * deviation);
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

ReadyModel build_model(const DataSchema& schema, const ModelOptions& options,
                       const PartSettings& settings) {
  const SchemaInputs inputs = schema.add_inputs();
  ModelBuilder builder(schema, inputs, options, settings);
  const Variable logits = builder.logits(parts_of(options.name));
  return {inputs.all, inputs.label, logits, builder.squared_embeddings()};
}

Variable add_prediction(const ReadyModel& model, const DataSchema& schema) {
  const ProgramGuard guard(model.logits.program(), Program());
  const int offsets = SchemaAccess::of(schema).label().offsets_size();
  const int64_t outputs = model.logits.shape()[1];
  std::vector<Variable> parts = {model.logits};
  if (outputs > 1 && (offsets != 0 || schema.loss() == Loss::kSquared))
    parts = layers::split(model.logits, std::vector<int64_t>(outputs, 1), 1);
  for (int output = 0; output < std::ssize(parts); ++output)
    parts[output] = calibrated(parts[output], schema, output);
  Variable whole = parts.size() == 1 ? parts.front() : layers::concat(parts, 1);
  if (schema.loss() == Loss::kSquared) return whole;
  return schema.loss() == Loss::kSoftmax ? layers::softmax(whole) : layers::sigmoid(whole);
}

}  // namespace flotilla
