// Initializers, and the startup ops that they stand for.
#include <cmath>

#include "flotilla/ops/support/initializer_access.h"
#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

using Kind = InitializerAccess::Kind;

OpDesc uniform_op(double low, double high) {
  return {.type = "uniform_random", .attrs = {{"min", low}, {"max", high}}};
}

OpDesc normal_op(double mean, double deviation) {
  return {.type = "gaussian_random", .attrs = {{"mean", mean}, {"std", deviation}}};
}

// Returns 2 / (fan_in + fan_out). A vector counts its length as both.
double xavier_variance(const VarDesc& var) {
  expect_var(!var.shape.empty() && !has_any_rows(var.shape), var,
             "of a known size for Xavier initialisation");
  const int64_t fan_out = var.shape.size() == 1 ? var.shape[0] : element_count(var.shape, 1);
  return 2.0 / static_cast<double>(var.shape[0] + fan_out);
}

OpDesc assign_value_op(const VarDesc& var, const Tensor& given) {
  expect_var(var.kind == VarKind::kTensor, var, "a dense tensor to start from given values");
  expect_tensor(given, var.dtype, var.shape, "the initial value of " + quote(var.name));
  OpDesc op{.type = "assign_value"};
  with_any_type(var.dtype, [&]<typename T>(T) {
    using Stored = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    op.attrs["values"] = std::vector<Stored>(data<T>(given), data<T>(given) + given.size());
  });
  return op;
}

}  // namespace

Initializer InitializerAccess::make(Kind kind, double first, double second, Tensor given) {
  if (!std::isfinite(first) || !std::isfinite(second)) {
    fail_argument("an initializer needs finite numbers, but was given {} and {}", first, second);
  }
  Initializer made;
  made.kind_ = kind;
  made.first_ = first;
  made.second_ = second;
  made.given_ = std::move(given);
  return made;
}

OpDesc InitializerAccess::op_for(const VarDesc& var, const Initializer& chosen,
                                 const Initializer& fallback) {
  const Initializer& used = chosen.kind_ == Kind::kDefault ? fallback : chosen;
  OpDesc op = [&]() -> OpDesc {
    switch (used.kind_) {
      case Kind::kUniform:
        return uniform_op(used.first_, used.second_);
      case Kind::kNormal:
        return normal_op(used.first_, used.second_);
      case Kind::kTruncatedNormal:
        return {.type = "truncated_gaussian_random",
                .attrs = normal_op(used.first_, used.second_).attrs};
      case Kind::kXavierUniform:
        return uniform_op(-std::sqrt(3 * xavier_variance(var)),
                          std::sqrt(3 * xavier_variance(var)));
      case Kind::kXavierNormal:
        return normal_op(0, std::sqrt(xavier_variance(var)));
      case Kind::kGiven:
        return assign_value_op(var, used.given_);
      default:
        return {.type = "fill_constant", .attrs = {{"value", used.first_}}};
    }
  }();
  op.outputs["Out"] = {var.name};
  op.attrs["dtype"] = std::string(dtype_name(var.dtype));
  op.attrs["shape"] = var.shape;
  // A table starts empty. It remembers the fill op, and applies it to each new row.
  if (var.kind == VarKind::kTable) op.attrs["initializer"] = std::exchange(op.type, "create_table");
  return op;
}

namespace initializer {

Initializer constant(double value) { return InitializerAccess::make(Kind::kConstant, value); }

Initializer uniform(double low, double high) {
  if (low > high) fail_argument("a uniform range cannot run from {} down to {}", low, high);
  return InitializerAccess::make(Kind::kUniform, low, high);
}

Initializer normal(double mean, double standard_deviation) {
  if (standard_deviation < 0)
    fail_argument("a standard deviation of {} is negative", standard_deviation);
  return InitializerAccess::make(Kind::kNormal, mean, standard_deviation);
}

Initializer truncated_normal(double mean, double standard_deviation) {
  normal(mean, standard_deviation);  // This checks the numbers.
  return InitializerAccess::make(Kind::kTruncatedNormal, mean, standard_deviation);
}

Initializer xavier_uniform() { return InitializerAccess::make(Kind::kXavierUniform); }

Initializer xavier_normal() { return InitializerAccess::make(Kind::kXavierNormal); }

Initializer values(Tensor tensor) {
  return InitializerAccess::make(Kind::kGiven, 0, 0, std::move(tensor));
}

}  // namespace initializer
}  // namespace flotilla
