#include "flotilla/tests/support/random_model.h"

namespace flotilla {

RandomModel::RandomModel(uint64_t seed) : random_(seed), loss_(build()) {
  default_startup_program().set_random_seed(seed);
}

Optimizer RandomModel::optimizer() {
  const std::vector<LearningRate> rates = {0.05, exponential_decay(0.1, 2, 0.5),
                                           linear_lr_warmup(0.05, 3, 0.01, 0.05)};
  const LearningRate& rate = rates[random_below(3)];
  const Regularizer decay{.l2 = 0.05 * static_cast<double>(random_below(2))};
  const GradientClip clip{.max_value = random_below(2) == 0 ? std::optional(0.05) : std::nullopt};
  // Large epsilons keep the rounding error of a gradient near zero from being magnified.
  const std::vector<Optimizer> optimizers = {
      SGD({rate, decay, clip}), Momentum({rate, 0.9, true, decay, clip}),
      Adagrad({rate, 1e-3, 0, decay, clip}), Adam({rate, 0.9, 0.99, 1e-3, decay, clip}),
      Ftrl({rate, 0, 0.01, -0.5, decay, clip})};
  return optimizers[random_below(5)];
}

Feed RandomModel::rows(int first, int count) {
  Numbers dense;
  std::vector<int64_t> classes;
  std::vector<std::vector<int64_t>> ids(2);
  std::vector<std::vector<int64_t>> offsets(2, {0});
  for (int row = first; row < first + count; ++row) {
    std::mt19937_64 random(row);
    for (const double number : random_numbers(3, row)) dense.push_back(number);
    classes.push_back(static_cast<int64_t>(random() % 3));
    for (int slot = 0; slot < 2; ++slot) {
      for (uint64_t left = random() % 4; left > 0; --left)
        ids[slot].push_back(static_cast<int64_t>(random() % 12));
      offsets[slot].push_back(std::ssize(ids[slot]));
    }
  }
  return {{"dense", Tensor::from({count, 3}, dense)},
          {"class", Tensor::from({count, 1}, classes)},
          {"slot0", Tensor::from({std::ssize(ids[0]), 1}, ids[0], offsets[0])},
          {"slot1", Tensor::from({std::ssize(ids[1]), 1}, ids[1], offsets[1])}};
}

ParamAttr RandomModel::random_parameter_attr() {
  return {.initializer = initializer::uniform(-0.7, 0.7),
          .learning_rate = random_below(4) == 0 ? 0.5 : 1,
          .trainable = random_below(6) != 0};
}

Variable RandomModel::add_pooled_lookup() {
  const int64_t table = random_below(2);
  const Variable ids =
      default_main_program().global_block().var("slot" + std::to_string(random_below(2)));
  const EmbeddingOptions options{{"table" + std::to_string(table), initializer::uniform(-1, 1)},
                                 kFloat64,
                                 random_below(3) == 0 ? std::optional<int64_t>(0) : std::nullopt};
  const std::vector<std::string> pools = {"sum", "average", "sqrt", "max", "first", "last"};
  return layers::sequence_pool(layers::sparse_embedding(ids, 2 + table, options),
                               pools[random_below(6)]);
}

Variable RandomModel::add_random_layer(const Variable& x) {
  const int64_t width = x.shape()[1];
  switch (random_below(8)) {
    case 0:
      return layers::concat({x, add_pooled_lookup()}, 1);
    case 1:
      return layers::concat({activations_[random_below(std::ssize(activations_))], x}, 1);
    case 2:
      return layers::elementwise_mul(
          x, layers::create_parameter({width}, kFloat64, random_parameter_attr()));
    case 3:
      return layers::layer_norm(x, {.epsilon = 0.1});
    case 4:
      return layers::elementwise_mul(layers::softmax(x), x);
    case 5: {
      const Variable row = layers::reshape(x, {0, 1, width});
      return layers::reduce_mean(layers::matmul(layers::transpose(row, {0, 2, 1}), row), {1});
    }
    default: {
      const int64_t size = 2 + random_below(9);
      return layers::fc(x, size,
                        {.act = random_below(2) == 0 ? "tanh" : "sigmoid",
                         .param_attr = random_parameter_attr()});
    }
  }
}

Variable RandomModel::build() {
  activations_.push_back(layers::data("dense", {-1, 3}, kFloat64));
  for (const char* slot : {"slot0", "slot1"}) layers::data(slot, {-1, 1}, kInt64, {.lod_level = 1});
  if (random_below(4) != 0)
    activations_.push_back(layers::concat({activations_.back(), add_pooled_lookup()}, 1));
  for (int64_t left = 1 + random_below(6); left > 0; --left)
    activations_.push_back(add_random_layer(activations_.back()));
  activations_.push_back(layers::fc(activations_.back(), 3));
  return layers::mean(
      layers::softmax_with_cross_entropy(output(), layers::data("class", {-1, 1}, kInt64)));
}

}  // namespace flotilla
