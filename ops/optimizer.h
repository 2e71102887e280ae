// Optimizers append the ops that update parameters. The update of a table touches only the rows of
// the step's ids, and leaves the other rows and their state as they are.
//
// In the formulas, w is a weight, g is its gradient and `rate` is the step's learning rate.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/ops/learning_rate.h"
#include "flotilla/ops/param_attr.h"
#include "flotilla/runtime/backward.h"
#include "flotilla/runtime/table_options.h"

namespace flotilla {

// Limits on gradients. By default there are none. Gradients are clipped by norm first, then by
// value, and are regularised last. In sync mode, all of that is done to the trainers' combined
// gradients.
struct GradientClip {
  // If the norm of all the gradients together exceeds this, they are scaled down to it.
  std::optional<double> global_norm = {};
  // If the norm of one parameter's gradient exceeds this, that gradient is scaled down to it.
  std::optional<double> norm = {};
  // These bound each element. min_value needs a max_value, and defaults to -max_value.
  std::optional<double> max_value = {};
  std::optional<double> min_value = {};
};

// The base of the optimizers below. An optimizer only describes an update; its state, such as
// momentum, lives with the parameters. It is an immutable value that is cheap to copy and safe to
// share between threads. Copying a derived class to an Optimizer loses nothing.
class Optimizer {
 public:
  // Calls `backward` on the loss, and then `apply_gradients`. Returns the parameters that are
  // trained, with their gradients.
  std::vector<ParameterGradient> minimize(const Variable& loss,
                                          std::optional<Program> startup = std::nullopt) const;

  // Appends the update ops to the parameters' program. The ops that initialise the optimizer's
  // state go to `startup`, or to the default startup program if none is given.
  void apply_gradients(const std::vector<ParameterGradient>& gradients,
                       std::optional<Program> startup = std::nullopt) const;

  // Returns an optimizer that updates tables as `for_tables` does, and all other parameters as this
  // one does. Each clips and regularises its own parameters' gradients. With `names`, only those
  // tables change their optimizer, so several calls can give each table its own.
  Optimizer with_tables(const Optimizer& for_tables, std::vector<std::string> names = {}) const;

 protected:
  struct Spec;
  explicit Optimizer(Spec spec);

 private:
  void append_updates(const std::vector<ParameterGradient>& gradients,
                      const Program& startup) const;

  std::shared_ptr<const Spec> spec_;
};

struct SGDOptions {
  LearningRate learning_rate = 0.01;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
};

// Stochastic gradient descent:
//   w -= rate * g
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

// Gradient descent with a velocity v for each weight:
//   v = momentum * v + g
//   w -= rate * v, or with use_nesterov, w -= rate * (g + momentum * v)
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

// Adagrad keeps the sum m of each weight's squared gradients, from initial_accumulator_value on:
//   m += g^2
//   w -= rate * g / (sqrt(m) + epsilon)
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const AdagradOptions& options = {});
};

// How a CtrAccessor trains some of a row's weights. Here g is a weight's gradient summed over the
// step's examples, and h is g divided by the id's shows in the step.
//   "sgd":          w -= rate * g
//   "adagrad":      w -= rate * h * sqrt(initial_g2sum / (initial_g2sum + G)), and then the
//                   weights' one G grows by the mean of h^2
//   "std_adagrad":  the same, with a G for each weight
//   "adam":         Adam's formula below, with a t for each row
struct RowRule {
  std::string name = "adagrad";
  double learning_rate = 0.05;
  double initial_g2sum = 3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double min_weight = -10;
  double max_weight = 10;
};

struct CtrAccessorOptions {
  RowRule embed = {};   // For a row's first weight.
  RowRule embedx = {};  // For its other weights.
  // Until a row's score reaches this, only its first weight is trained.
  double embedx_threshold = 0;
  RowScore score = {};
  // If it is set, rows start as zeros whatever their table's initializer, and the other weights are
  // drawn from within this range of 0 by the step whose score reaches the threshold. Later steps
  // train them. A row that has only one weight starts within this range.
  std::optional<double> initial_range = {};
};

// Trains tables as Paddle's servers do, and counts each row's shows and clicks. Pass it to
// `with_tables`, since it trains no other parameter. Unless its layer has a ShowClick, each
// occurrence of an id is one show and no click.
class CtrAccessor : public Optimizer {
 public:
  explicit CtrAccessor(const CtrAccessorOptions& options = {});
};

struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  Regularizer regularization = {};
  GradientClip grad_clip = {};
  // Whether epsilon is multiplied by sqrt(1 - beta2^t), as in PyTorch and from Paddle 2.0 on.
  bool scale_epsilon = false;
  // Whether a step updates only those rows of an embedding matrix that it has looked up.
  bool lazy_mode = true;
};

// Adam keeps moving averages m and v of each weight's gradient and of its square:
//   m = beta1 * m + (1 - beta1) * g
//   v = beta2 * v + (1 - beta2) * g^2
//   w -= rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)
// t counts the parameter's steps from 1. For a table it is one higher, as in Paddle's sparse Adam
// on the CPU.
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

// Follow-the-regularised-leader keeps two sums, n and z, for each weight. With a = -lr_power:
//   n' = n + g^2
//   z += g - w * (n'^a - n^a) / rate
//   w = (l1 * sign(z) - z) / (n'^a / rate + 2 * l2) if |z| > l1, and 0 otherwise
// A step whose rate is 0 changes nothing.
class Ftrl : public Optimizer {
 public:
  explicit Ftrl(const FtrlOptions& options = {});
};

}  // namespace flotilla
