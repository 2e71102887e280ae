// Ops that map each element by itself: activations and the like.
#include <cmath>

#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

// A function has `value(x)` and `gradient(seen, dy)`, where `seen` is the element of the slot
// kSlopeFrom. One with attributes is constructed from its op.

template <typename T>
struct Relu {
  static constexpr const char* kSlopeFrom = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return rectified(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return y > 0 ? dy : T{0}; }
};

template <typename T>
struct Sigmoid {
  static constexpr const char* kSlopeFrom = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return logistic(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * y * (1 - y); }
};

template <typename T>
struct Tanh {
  static constexpr const char* kSlopeFrom = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::tanh(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * (1 - y * y); }
};

template <typename T>
struct Square {
  static constexpr const char* kSlopeFrom = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return x * x; }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return 2 * x * dy; }
};

template <typename T>
struct Exp {
  static constexpr const char* kSlopeFrom = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::exp(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * y; }
};

template <typename T>
struct Log {
  static constexpr const char* kSlopeFrom = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::log(x); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return dy / x; }
};

template <typename T>
struct Sqrt {
  static constexpr const char* kSlopeFrom = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::sqrt(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy / (2 * y); }
};

template <typename T>
struct Clip {
  static constexpr const char* kSlopeFrom = "X";
  explicit Clip(const OpDesc& op)
      : low(static_cast<T>(attr<double>(op, "min"))),
        high(static_cast<T>(attr<double>(op, "max"))) {}
  FLOTILLA_HOST_DEVICE T value(T x) const { return clipped(x, low, high); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return x > low && x < high ? dy : T{0}; }

  T low;
  T high;
};

template <typename T>
struct Scale {
  static constexpr const char* kSlopeFrom = "Out";
  explicit Scale(const OpDesc& op)
      : factor(static_cast<T>(attr(op, "scale", 1.0))),
        bias(static_cast<T>(attr(op, "bias", 0.0))) {
    if (!attr(op, "bias_after_scale", true)) bias *= factor;
  }
  FLOTILLA_HOST_DEVICE T value(T x) const { return factor * x + bias; }
  FLOTILLA_HOST_DEVICE T gradient(T /*y*/, T dy) const { return factor * dy; }

  T factor;
  T bias;
};

template <typename Function>
Function function_of(const OpDesc& op) {
  if constexpr (std::is_default_constructible_v<Function>) {
    return {};
  } else {
    return Function(op);
  }
}

template <template <typename> typename Function>
struct Unary {
  template <typename Device, typename T>
  struct Forward : Kernel {
    explicit Forward(const KernelContext& context)
        : x(context.input("X")),
          out(context.output("Out")),
          function(function_of<Function<T>>(context.op)) {}

    void run() override {
      const T* from = data<T>(x);
      T* to = overwrite_like<T>(out, x);
      const Function<T> f = function;
      Device::for_each(x.size(), [=] FLOTILLA_DEVICE(int64_t i) { to[i] = f.value(from[i]); });
    }

    const Tensor& x;
    Tensor& out;
    Function<T> function;
  };

  template <typename Device, typename T>
  struct Backward : Kernel {
    explicit Backward(const KernelContext& context)
        : seen(context.input(Function<T>::kSlopeFrom)),
          out_gradient(context.input("Out@GRAD")),
          x_gradient(context.output("X@GRAD")),
          function(function_of<Function<T>>(context.op)) {}

    void run() override {
      const T* at = data<T>(seen);
      const T* dy = gradient_data<T>(out_gradient, seen.shape());
      T* dx = overwrite_like<T>(x_gradient, seen);
      const Function<T> f = function;
      Device::for_each(seen.size(),
                       [=] FLOTILLA_DEVICE(int64_t i) { dx[i] = f.gradient(at[i], dy[i]); });
    }

    const Tensor& seen;
    const Tensor& out_gradient;
    Tensor& x_gradient;
    Function<T> function;
  };

  static void add(OpRegistry& registry, const std::string& type) {
    registry.add(
        {.type = type,
         .infer =
             [](ShapeContext& context) { context.set_output("Out", context.float_input("X")); },
         .gradient = gradient_op({Function<float>::kSlopeFrom}, {"X"}),
         .kernel = float_kernel<Forward>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<Backward>});
  }
};

}  // namespace

void register_unary_ops(TargetRegistry& registry) {
  Unary<Relu>::add(registry, "relu");
  Unary<Sigmoid>::add(registry, "sigmoid");
  Unary<Tanh>::add(registry, "tanh");
  Unary<Square>::add(registry, "square");
  Unary<Exp>::add(registry, "exp");
  Unary<Log>::add(registry, "log");
  Unary<Sqrt>::add(registry, "sqrt");
  Unary<Clip>::add(registry, "clip");
  Unary<Scale>::add(registry, "scale");
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace layers {

Variable relu(const Variable& x) { return append_layer("relu", {{"X", {x}}}); }
Variable sigmoid(const Variable& x) { return append_layer("sigmoid", {{"X", {x}}}); }
Variable tanh(const Variable& x) { return append_layer("tanh", {{"X", {x}}}); }
Variable square(const Variable& x) { return append_layer("square", {{"X", {x}}}); }
Variable exp(const Variable& x) { return append_layer("exp", {{"X", {x}}}); }
Variable log(const Variable& x) { return append_layer("log", {{"X", {x}}}); }
Variable sqrt(const Variable& x) { return append_layer("sqrt", {{"X", {x}}}); }

Variable clip(const Variable& x, double min, double max) {
  if (!(min <= max)) fail_argument("clip's min of {} is not below its max of {}", min, max);
  return append_layer("clip", {{"X", {x}}}, {{"min", min}, {"max", max}});
}

Variable scale(const Variable& x, double scale, double bias) {
  return append_layer("scale", {{"X", {x}}}, {{"scale", scale}, {"bias", bias}});
}

}  // namespace layers
#endif

}  // namespace flotilla
