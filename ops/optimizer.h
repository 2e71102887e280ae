// Optimizers append the ops that update parameters. A table's update touches only the rows of the
// step's ids, and leaves other rows and their state as they are.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "flotilla/runtime/backward.h"

namespace flotilla {

// A cheap, immutable value. Copying a derived class to an Optimizer loses nothing.
class Optimizer {
 public:
  // `backward` and then `apply_gradients`. Returns the parameters that are trained.
  std::vector<ParameterGradient> minimize(const Variable& loss,
                                          std::optional<Program> startup = std::nullopt) const;

  // Appends the updates to the parameters' program, and what their state needs to `startup`, which
  // is the default startup program unless one is given.
  void apply_gradients(const std::vector<ParameterGradient>& gradients,
                       std::optional<Program> startup = std::nullopt) const;

 protected:
  struct Recipe;
  explicit Optimizer(Recipe recipe);

 private:
  std::shared_ptr<const Recipe> recipe_;
};

struct SGDOptions {
  double learning_rate = 0.01;
};

// w -= rate g
class SGD : public Optimizer {
 public:
  explicit SGD(const SGDOptions& options = {});
};

struct AdagradOptions {
  double learning_rate = 0.05;
  double epsilon = 1e-6;
  double initial_accumulator_value = 0;
};

// m += g^2; w -= rate g / (sqrt(m) + epsilon)
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const AdagradOptions& options = {});
};

struct AdamOptions {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

// m = beta1 m + (1 - beta1) g; v = beta2 v + (1 - beta2) g^2;
// w -= rate sqrt(1 - beta2^t) / (1 - beta1^t) m / (sqrt(v) + epsilon), at the parameter's step t.
class Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {});
};

}  // namespace flotilla
