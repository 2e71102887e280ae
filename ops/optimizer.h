// Optimizers append the ops that update parameters. A table's update touches only the rows of the
// step's ids, and leaves other rows and their state as they are.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "flotilla/ops/learning_rate.h"
#include "flotilla/ops/param_attr.h"
#include "flotilla/runtime/backward.h"

namespace flotilla {

// Gradients are clipped by norm, then by value, and then regularised. By default none is clipped.
struct GradientClip {
  // Scales all gradients down if the norm of them all together is more. Each trainer does this to
  // its own.
  std::optional<double> global_norm = {};
  // The same for each parameter's gradient by itself.
  std::optional<double> norm = {};
  // Bounds each element, after the trainers' gradients are combined. min_value defaults to
  // -max_value.
  std::optional<double> max_value = {};
  std::optional<double> min_value = {};
};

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
  LearningRate learning_rate = 0.01;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// w -= rate g
class SGD : public Optimizer {
 public:
  explicit SGD(const SGDOptions& options = {});
};

struct MomentumOptions {
  LearningRate learning_rate = 0.001;
  double momentum = 0.9;
  bool use_nesterov = false;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// v = momentum v + g; w -= rate v, or with Nesterov's rule, w -= rate (g + momentum v)
class Momentum : public Optimizer {
 public:
  explicit Momentum(const MomentumOptions& options = {});
};

struct AdagradOptions {
  LearningRate learning_rate = 0.05;
  double epsilon = 1e-6;
  double initial_accumulator_value = 0;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// m += g^2; w -= rate g / (sqrt(m) + epsilon)
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const AdagradOptions& options = {});
};

struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// m = beta1 m + (1 - beta1) g; v = beta2 v + (1 - beta2) g^2;
// w -= rate sqrt(1 - beta2^t) / (1 - beta1^t) m / (sqrt(v) + epsilon), at the parameter's step t.
// For a table t is one higher, as in Paddle's sparse Adam on the CPU.
class Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {});
};

struct FtrlOptions {
  LearningRate learning_rate = 0.05;
  double l1 = 0;
  double l2 = 0;
  double lr_power = -0.5;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// With a = -lr_power: n' = n + g^2; z += g - w (n'^a - n^a) / rate;
// w = (l1 sign(z) - z) / (n'^a / rate + 2 l2) if |z| > l1, and otherwise 0. At a rate of 0 nothing
// changes.
class Ftrl : public Optimizer {
 public:
  explicit Ftrl(const FtrlOptions& options = {});
};

}  // namespace flotilla
