// Ops that apply a function to each element, such as the activations.
#include <cmath>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

// Each function below defines its result, `value(x)`, and its gradient, `gradient(saved, dy)`. dy
// is the result's gradient, and `saved` is the element of the forward op's slot kSavedSlot: either
// its input or its output. A function that has attributes is constructed from its op.

template <typename T>
struct Relu {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return rectified(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return y > 0 ? dy : T{0}; }
};

template <typename T>
struct Sigmoid {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return logistic(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * y * (1 - y); }
};

template <typename T>
struct Tanh {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::tanh(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * (1 - y * y); }
};

template <typename T>
struct Square {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return x * x; }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return 2 * x * dy; }
};

template <typename T>
struct Exp {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::exp(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy * y; }
};

template <typename T>
struct Log {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::log(x); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return dy / x; }
};

template <typename T>
struct Sqrt {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::sqrt(x); }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return dy / (2 * y); }
};

template <typename T>
struct Abs {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::abs(x); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return sign_of(x) * dy; }
};

template <typename T>
struct Reciprocal {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return 1 / x; }
  FLOTILLA_HOST_DEVICE T gradient(T y, T dy) const { return -dy * y * y; }
};

template <typename T>
struct Floor {
  static constexpr const char* kSavedSlot = "Out";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::floor(x); }
  FLOTILLA_HOST_DEVICE T gradient(T /*y*/, T /*dy*/) const { return 0; }
};

template <typename T>
struct Log1p {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return std::log1p(x); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return dy / (1 + x); }
};

template <typename T>
struct Softplus {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE T value(T x) const { return logistic_loss(x, T{0}); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return dy * logistic(x); }
};

template <typename T>
struct LeakyRelu {
  static constexpr const char* kSavedSlot = "X";
  explicit LeakyRelu(const OpDesc& op) : alpha(static_cast<T>(attr<double>(op, "alpha"))) {}
  FLOTILLA_HOST_DEVICE T value(T x) const { return x < 0 ? alpha * x : x; }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const { return x > 0 ? dy : alpha * dy; }
  T alpha;
};

template <typename T>
struct Gelu {
  static constexpr const char* kSavedSlot = "X";
  FLOTILLA_HOST_DEVICE static T normal_share_below(T x) { return std::erfc(-x * T{M_SQRT1_2}) / 2; }
  FLOTILLA_HOST_DEVICE T value(T x) const { return x * normal_share_below(x); }
  FLOTILLA_HOST_DEVICE T gradient(T x, T dy) const {
    const T density = std::exp(-x * x / 2) * T{M_2_SQRTPI * M_SQRT1_2 / 2};
    return dy * (normal_share_below(x) + x * density);
  }
};

template <typename T>
struct Clip {
  static constexpr const char* kSavedSlot = "X";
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
  static constexpr const char* kSavedSlot = "Out";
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

void infer_unary(ShapeContext& context) { context.set_output("Out", context.float_input("X")); }

// Registers an op and its gradient op.
void register_unary_op(OpRegistry& registry, const std::string& type, const char* saved_slot,
                       KernelFactory forward, KernelFactory backward) {
  registry.add({.type = type,
                .infer = infer_unary,
                .gradient = gradient_op({saved_slot}, {"X"}),
                .kernel = std::move(forward)});
  registry.add({.type = type + "_grad", .kernel = std::move(backward)});
}

// The variables of a forward kernel, which are the same for every function and type.
struct UnaryKernel : Kernel {
  explicit UnaryKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")) {}

  const Tensor& x;
  Tensor& out;
};

// The variables of a backward kernel.
struct UnaryGradKernel : Kernel {
  UnaryGradKernel(const KernelContext& context, const char* saved_slot)
      : saved(context.input(saved_slot)),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  const Tensor& saved;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

// The kernels of one function.
template <template <typename> typename Function>
struct Unary {
  template <typename Device, typename T>
  struct Forward : UnaryKernel {
    explicit Forward(const KernelContext& context)
        : UnaryKernel(context), function(function_of<Function<T>>(context.op)) {}

    void run() override {
      const T* from = data<T>(x);
      T* to = overwrite_like<T>(out, x);
      const Function<T> f = function;
      Device::for_each(x.size(), [=] FLOTILLA_DEVICE(int64_t i) { to[i] = f.value(from[i]); });
    }

    Function<T> function;
  };

  template <typename Device, typename T>
  struct Backward : UnaryGradKernel {
    explicit Backward(const KernelContext& context)
        : UnaryGradKernel(context, Function<T>::kSavedSlot),
          function(function_of<Function<T>>(context.op)) {}

    void run() override {
      const T* at = data<T>(saved);
      const T* dy = gradient_data<T>(out_gradient, saved.shape());
      T* dx = overwrite_like<T>(x_gradient, saved);
      const Function<T> f = function;
      Device::for_each(saved.size(),
                       [=] FLOTILLA_DEVICE(int64_t i) { dx[i] = f.gradient(at[i], dy[i]); });
    }

    Function<T> function;
  };

  static void add(OpRegistry& registry, const std::string& type) {
    register_unary_op(registry, type, Function<float>::kSavedSlot, float_kernel<Forward>,
                      float_kernel<Backward>);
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
  Unary<Abs>::add(registry, "abs");
  Unary<Reciprocal>::add(registry, "reciprocal");
  Unary<Floor>::add(registry, "floor");
  Unary<Log1p>::add(registry, "log1p");
  Unary<Softplus>::add(registry, "softplus");
  Unary<Gelu>::add(registry, "gelu");
  Unary<LeakyRelu>::add(registry, "leaky_relu");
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
Variable abs(const Variable& x) { return append_layer("abs", {{"X", {x}}}); }
Variable reciprocal(const Variable& x) { return append_layer("reciprocal", {{"X", {x}}}); }
Variable floor(const Variable& x) { return append_layer("floor", {{"X", {x}}}); }
Variable log1p(const Variable& x) { return append_layer("log1p", {{"X", {x}}}); }
Variable softplus(const Variable& x) { return append_layer("softplus", {{"X", {x}}}); }
Variable gelu(const Variable& x) { return append_layer("gelu", {{"X", {x}}}); }

Variable leaky_relu(const Variable& x, double alpha) {
  return append_layer("leaky_relu", {{"X", {x}}}, {{"alpha", alpha}});
}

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
