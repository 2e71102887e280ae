// Element-wise arithmetic on two tensors. Both are broadcast to the shape of the result.
#include <cmath>

#include "flotilla/ops/support/broadcast.h"
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Each operation below defines its result, `value(x, y)`, and its gradients with respect to x and
// y, `dx(x, y, d)` and `dy(x, y, d)`, where d is the result's gradient. For a linear operation, dx
// is d and dy ignores x, so the backward pass keeps X only if it needs its shape.

struct Add {
  static constexpr bool kLinear = true;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return x + y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto /*x*/, auto /*y*/, auto d) { return d; }
};

struct Subtract {
  static constexpr bool kLinear = true;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return x - y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto /*x*/, auto /*y*/, auto d) { return -d; }
};

struct Multiply {
  static constexpr bool kLinear = false;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return x * y; }
  FLOTILLA_HOST_DEVICE static auto dx(auto /*x*/, auto y, auto d) { return d * y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto /*y*/, auto d) { return d * x; }
};

struct Divide {
  static constexpr bool kLinear = false;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return x / y; }
  FLOTILLA_HOST_DEVICE static auto dx(auto /*x*/, auto y, auto d) { return d / y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto y, auto d) { return -d * x / (y * y); }
};

// In a tie, the gradient goes to y. A NaN on either side stays a NaN.
template <bool TakesGreater>
struct Extreme {
  static constexpr bool kLinear = false;
  FLOTILLA_HOST_DEVICE static bool takes_x(auto x, auto y) { return TakesGreater ? x > y : x < y; }
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) {
    return takes_x(x, y) || std::isnan(x) ? x : y;
  }
  FLOTILLA_HOST_DEVICE static auto dx(auto x, auto y, auto d) { return takes_x(x, y) ? d : 0; }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto y, auto d) { return takes_x(x, y) ? 0 : d; }
};

struct Power {
  static constexpr bool kLinear = false;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return std::pow(x, y); }
  FLOTILLA_HOST_DEVICE static auto dx(auto x, auto y, auto d) {
    return y == 0 ? 0 : d * y * std::pow(x, y - 1);
  }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto y, auto d) {
    return x == 0 ? 0 : d * std::log(x) * std::pow(x, y);
  }
};

// The result's shape seen as [outer, kept, inner]. Y has `kept` elements, and is repeated along the
// rest.
struct BroadcastExtents {
  int64_t outer;
  int64_t kept;
  int64_t inner;
};

// Returns nothing unless the dimensions that Y runs along are next to each other. That is the usual
// case, in which Y need not be copied out to the result's shape.
std::optional<BroadcastExtents> extents_of(const Shape& aligned_y, const Shape& out) {
  size_t begin = 0;
  size_t end = out.size();
  while (end > 0 && aligned_y[end - 1] == 1) --end;
  while (begin < end && aligned_y[begin] == 1) ++begin;
  if (element_count(out, begin, end) != element_count(aligned_y)) return std::nullopt;
  return BroadcastExtents{element_count(out, 0, begin), element_count(aligned_y),
                          element_count(out, end)};
}

// Calls body(i, k) for each element i of X and the element k of Y that pairs with it. The inner
// loop runs over contiguous elements.
template <typename Device, typename Body>
void for_each_pair(BroadcastExtents extents, Body body) {
  const int64_t kept = extents.kept;
  const int64_t inner = extents.inner;
  if (inner == 1) {
    Device::for_each(extents.outer, kept,
                     [=] FLOTILLA_DEVICE(int64_t o, int64_t k) { body(o * kept + k, k); });
  } else {
    Device::for_each(extents.outer * kept, inner,
                     [=] FLOTILLA_DEVICE(int64_t r, int64_t i) { body(r * inner + i, r % kept); });
  }
}

Broadcast broadcast_of(const OpDesc& op, const Shape& x, const Shape& y) {
  return Broadcast({x, y}, attr<int64_t>(op, "axis", -1));
}

// Registers an op and its gradient op.
void register_elementwise_op(OpRegistry& registry, const std::string& type, bool is_linear,
                             KernelFactory forward, KernelFactory backward) {
  const bool takes_integers = type != "elementwise_div" && type != "elementwise_pow";
  const auto infer = [takes_integers](ShapeContext& context) {
    const VarDesc& x = takes_integers ? context.input("X") : context.float_input("X");
    expect_var(x.kind == VarKind::kTensor && x.dtype != kBool, x, "a tensor of numbers");
    const VarDesc& y = context.input_typed_as("Y", x);
    context.set_output("Out", broadcast_of(context.op(), x.shape, y.shape).result_of(x));
  };
  const auto gradient = [is_linear](const GradientContext& context) {
    const auto shape_of = [&](const char* slot) {
      return var_in(context.block, name_in(context.op.inputs, slot)).shape;
    };
    const bool keeps_x =
        !is_linear ||
        broadcast_of(context.op, shape_of("X"), shape_of("Y")).may_repeat_unknown_dim(0);
    return gradient_op(keeps_x ? Names{"X", "Y"} : Names{"Y"}, {"X", "Y"})(context);
  };
  registry.add({.type = type, .infer = infer, .gradient = gradient, .kernel = std::move(forward)});
  registry.add({.type = type + "_grad", .kernel = std::move(backward)});
}

// The variables of a forward kernel, which are the same for every operation and type.
struct ElementwiseKernel : Kernel {
  explicit ElementwiseKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        broadcast(broadcast_of(context.op, context.input_desc("X").shape,
                               context.input_desc("Y").shape)) {}

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  Broadcast broadcast;
};

// The variables of a backward kernel. Where X is not kept, the output's gradient stands in for it.
struct ElementwiseGradKernel : Kernel {
  ElementwiseGradKernel(const KernelContext& context, bool is_linear)
      : out_gradient(context.input("Out@GRAD")),
        keeps_x(!is_linear || context.op.inputs.contains("X")),
        x(keeps_x ? context.input("X") : out_gradient),
        y(context.input("Y")),
        x_gradient(context.optional_output("X@GRAD")),
        y_gradient(context.optional_output("Y@GRAD")),
        broadcast(broadcast_of(context.op, declared_x(context, keeps_x).shape,
                               context.input_desc("Y").shape)) {}

  static const VarDesc& declared_x(const KernelContext& context, bool keeps_x) {
    if (context.optional_output("X@GRAD") != nullptr) return context.output_desc("X@GRAD");
    return context.input_desc(keeps_x ? "X" : "Out@GRAD");
  }

  const Tensor& out_gradient;
  bool keeps_x;
  const Tensor& x;
  const Tensor& y;
  Tensor* x_gradient;
  Tensor* y_gradient;
  Broadcast broadcast;
};

// Y as a kernel reads it.
template <typename Device, typename T>
struct RightOperand {
  RightOperand(const Broadcast& broadcast, const Tensor& y, const Shape& out) : tensor(y) {
    const std::optional<BroadcastExtents> run =
        extents_of(broadcast.aligned(1, y.shape(), out), out);
    is_copied = !run;
    if (is_copied) tensor = broadcast.expand<Device, T>(1, y, out);
    extents = run.value_or(BroadcastExtents{1, tensor.size(), 1});
  }

  Tensor tensor;
  BroadcastExtents extents;
  bool is_copied;
};

// The kernels of one operation.
template <typename Operation>
struct Elementwise {
  template <typename Device, typename T>
  struct Forward : ElementwiseKernel {
    explicit Forward(const KernelContext& context) : ElementwiseKernel(context) {}

    void run() override {
      const Shape shape = broadcast.result_shape({x.shape(), y.shape()});
      const Tensor whole_x = broadcast.expand<Device, T>(0, x, shape);
      const RightOperand<Device, T> operand(broadcast, y, shape);
      const T* left = data<T>(whole_x);
      const T* right = data<T>(operand.tensor);
      T* to = overwrite_like<T>(out, whole_x);
      for_each_pair<Device>(operand.extents, [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
        to[i] = result(left[i], right[k]);
      });
    }

    // Whole numbers wrap, as ids that are hashed need them to.
    FLOTILLA_HOST_DEVICE static T result(T left, T right) {
      if constexpr (std::is_integral_v<T> &&
                    (Operation::kLinear || std::is_same_v<Operation, Multiply>)) {
        return static_cast<T>(
            Operation::value(static_cast<uint64_t>(left), static_cast<uint64_t>(right)));
      } else {
        return Operation::value(left, right);
      }
    }
  };

  template <typename Device, typename T>
  struct Backward : ElementwiseGradKernel {
    explicit Backward(const KernelContext& context)
        : ElementwiseGradKernel(context, Operation::kLinear) {}

    void run() override {
      const Shape shape = keeps_x ? broadcast.result_shape({x.shape(), y.shape()}) : x.shape();
      const Tensor whole_x =
          Operation::kLinear ? out_gradient : broadcast.expand<Device, T>(0, x, shape);
      const RightOperand<Device, T> operand(broadcast, y, shape);
      const BroadcastExtents extents = operand.extents;
      const T* left = data<T>(whole_x);
      const T* right = data<T>(operand.tensor);
      const T* d = gradient_data<T>(out_gradient, shape);
      if constexpr (Operation::kLinear) {
        if (x_gradient != nullptr) *x_gradient = out_gradient;
      } else if (x_gradient != nullptr) {
        T* to = overwrite_like<T>(*x_gradient, whole_x);
        for_each_pair<Device>(extents, [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
          to[i] = Operation::dx(left[i], right[k], d[i]);
        });
      }
      if (x_gradient != nullptr) {
        broadcast.add_up<Device, T>(0, keeps_x ? x.shape() : broadcast.shape_within(0, shape),
                                    *x_gradient);
      }
      if (y_gradient == nullptr) return;
      Device::reduce(extents.outer, extents.kept, extents.inner,
                     overwrite_like<T>(*y_gradient, operand.tensor),
                     [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
                       return Operation::dy(left[i], right[k], d[i]);
                     });
      if (operand.is_copied) broadcast.add_up<Device, T>(1, y.shape(), *y_gradient);
    }
  };

  static std::unique_ptr<Kernel> forward_kernel(const KernelContext& context) {
    if constexpr (TargetDevice::kIsHost && !std::is_same_v<Operation, Divide> &&
                  !std::is_same_v<Operation, Power>) {
      const DataType dtype = context.output_desc("Out").dtype;
      if (dtype == kInt64) return make_kernel<Forward<TargetDevice, int64_t>>(context);
      if (dtype == kInt32) return make_kernel<Forward<TargetDevice, int32_t>>(context);
    }
    return float_kernel<Forward>(context);
  }

  static void add(OpRegistry& registry, const std::string& type) {
    register_elementwise_op(registry, type, Operation::kLinear, forward_kernel,
                            float_kernel<Backward>);
  }
};

}  // namespace

void register_elementwise_ops(TargetRegistry& registry) {
  Elementwise<Add>::add(registry, "elementwise_add");
  Elementwise<Subtract>::add(registry, "elementwise_sub");
  Elementwise<Multiply>::add(registry, "elementwise_mul");
  Elementwise<Divide>::add(registry, "elementwise_div");
  Elementwise<Extreme<true>>::add(registry, "elementwise_max");
  Elementwise<Extreme<false>>::add(registry, "elementwise_min");
  Elementwise<Power>::add(registry, "elementwise_pow");
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace {

Variable append_elementwise(const std::string& type, const Variable& x, const Variable& y,
                            int64_t axis) {
  return append_layer(type, {{"X", {x}}, {"Y", {y}}}, {{"axis", axis}});
}

}  // namespace

namespace layers {

Variable elementwise_add(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_add", x, y, axis);
}

Variable elementwise_sub(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_sub", x, y, axis);
}

Variable elementwise_mul(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_mul", x, y, axis);
}

Variable elementwise_div(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_div", x, y, axis);
}

Variable elementwise_max(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_max", x, y, axis);
}

Variable elementwise_min(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_min", x, y, axis);
}

Variable elementwise_pow(const Variable& x, const Variable& y, int axis) {
  return append_elementwise("elementwise_pow", x, y, axis);
}

Variable square_error_cost(const Variable& x, const Variable& label) {
  return square(elementwise_sub(x, label));
}

}  // namespace layers
#endif

}  // namespace flotilla
