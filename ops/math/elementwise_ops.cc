// Element-wise arithmetic on two tensors. The second, Y, is broadcast to fit the first, X.
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// Each operation below defines its result, `value(x, y)`, and its gradients with respect to x and
// y, `dx(y, d)` and `dy(x, y, d)`, where d is the result's gradient. For a linear operation, dx is
// d and dy ignores x, so the backward pass does not keep X.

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
  FLOTILLA_HOST_DEVICE static auto dx(auto y, auto d) { return d * y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto /*y*/, auto d) { return d * x; }
};

struct Divide {
  static constexpr bool kLinear = false;
  FLOTILLA_HOST_DEVICE static auto value(auto x, auto y) { return x / y; }
  FLOTILLA_HOST_DEVICE static auto dx(auto y, auto d) { return d / y; }
  FLOTILLA_HOST_DEVICE static auto dy(auto x, auto y, auto d) { return -d * x / (y * y); }
};

// The shape of X seen as [outer, kept, inner]. Y has `kept` elements, and is repeated along the
// rest.
struct BroadcastExtents {
  int64_t outer;
  int64_t kept;
  int64_t inner;
};

// Records which of X's dimensions Y runs along. The declared shapes decide this, and not a batch's
// shapes, so that a batch of one example is never mistaken for a dimension to broadcast.
class Broadcast {
 public:
  Broadcast(const OpDesc& op, const Shape& x, const Shape& y) : end_(y.size()) {
    const int64_t axis = attr<int64_t>(op, "axis", -1);
    const int64_t start = axis == -1 ? std::ssize(x) - std::ssize(y) : axis;
    while (end_ > 0 && y[end_ - 1] == 1) --end_;
    while (begin_ < end_ && y[begin_] == 1) ++begin_;
    if (start < 0 || start > std::ssize(x) - std::ssize(y)) fail_to_fit(x, y);
    start_ = start;
  }

  // Throws unless Y fits X.
  BroadcastExtents extents(const Shape& x, const Shape& y) const {
    for (size_t i = begin_; i < end_; ++i) {
      if (!dims_agree(x.at(start_ + i), y.at(i))) fail_to_fit(x, y);
    }
    return {element_count(x, 0, start_ + begin_), element_count(y, 0),
            element_count(x, start_ + end_)};
  }

 private:
  [[noreturn]] static void fail_to_fit(const Shape& x, const Shape& y) {
    fail_argument(
        "Y of {} does not fit X of {}; apart from leading and trailing 1s, Y's dimensions must be "
        "a run of X's",
        shape_text(y), shape_text(x));
  }

  size_t start_ = 0;  // The dimension of X that Y's first lines up with.
  size_t begin_ = 0;  // Y's dimensions [begin_, end_) are those that are not repeated.
  size_t end_;
};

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

void infer_elementwise(ShapeContext& context) {
  const VarDesc& x = context.float_input("X");
  const VarDesc& y = context.input_typed_as("Y", x);
  Broadcast(context.op(), x.shape, y.shape).extents(x.shape, y.shape);
  context.set_output("Out", x);
}

// Registers an op and its gradient op.
void register_elementwise_op(OpRegistry& registry, const std::string& type, bool is_linear,
                             KernelFactory forward, KernelFactory backward) {
  registry.add({.type = type,
                .infer = infer_elementwise,
                .gradient = gradient_op(is_linear ? Names{"Y"} : Names{"X", "Y"}, {"X", "Y"}),
                .kernel = std::move(forward)});
  registry.add({.type = type + "_grad", .kernel = std::move(backward)});
}

// The variables of a forward kernel, which are the same for every operation and type.
struct ElementwiseKernel : Kernel {
  explicit ElementwiseKernel(const KernelContext& context)
      : x(context.input("X")),
        y(context.input("Y")),
        out(context.output("Out")),
        broadcast(context.op, context.input_desc("X").shape, context.input_desc("Y").shape) {}

  const Tensor& x;
  const Tensor& y;
  Tensor& out;
  Broadcast broadcast;
};

// The variables of a backward kernel. A linear operation needs only the shape of X, so the output's
// gradient stands in for X.
struct ElementwiseGradKernel : Kernel {
  ElementwiseGradKernel(const KernelContext& context, bool is_linear)
      : out_gradient(context.input("Out@GRAD")),
        x(is_linear ? out_gradient : context.input("X")),
        y(context.input("Y")),
        x_gradient(context.optional_output("X@GRAD")),
        y_gradient(context.optional_output("Y@GRAD")),
        broadcast(context.op, context.input_desc("Out@GRAD").shape, context.input_desc("Y").shape) {
  }

  const Tensor& out_gradient;
  const Tensor& x;
  const Tensor& y;
  Tensor* x_gradient;
  Tensor* y_gradient;
  Broadcast broadcast;
};

// The kernels of one operation.
template <typename Operation>
struct Elementwise {
  template <typename Device, typename T>
  struct Forward : ElementwiseKernel {
    explicit Forward(const KernelContext& context) : ElementwiseKernel(context) {}

    void run() override {
      const BroadcastExtents extents = broadcast.extents(x.shape(), y.shape());
      const T* left = data<T>(x);
      const T* right = data<T>(y);
      T* to = overwrite_like<T>(out, x);
      for_each_pair<Device>(extents, [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
        to[i] = Operation::value(left[i], right[k]);
      });
    }
  };

  template <typename Device, typename T>
  struct Backward : ElementwiseGradKernel {
    explicit Backward(const KernelContext& context)
        : ElementwiseGradKernel(context, Operation::kLinear) {}

    void run() override {
      const BroadcastExtents extents = broadcast.extents(x.shape(), y.shape());
      const T* left = data<T>(x);
      const T* right = data<T>(y);
      const T* d = gradient_data<T>(out_gradient, x.shape());
      if constexpr (Operation::kLinear) {
        if (x_gradient != nullptr) *x_gradient = out_gradient;
      } else if (x_gradient != nullptr) {
        T* to = overwrite_like<T>(*x_gradient, x);
        for_each_pair<Device>(extents, [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
          to[i] = Operation::dx(right[k], d[i]);
        });
      }
      if (y_gradient == nullptr) return;
      Device::reduce(extents.outer, extents.kept, extents.inner, overwrite_like<T>(*y_gradient, y),
                     [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
                       return Operation::dy(left[i], right[k], d[i]);
                     });
    }
  };

  static void add(OpRegistry& registry, const std::string& type) {
    register_elementwise_op(registry, type, Operation::kLinear, float_kernel<Forward>,
                            float_kernel<Backward>);
  }
};

}  // namespace

void register_elementwise_ops(TargetRegistry& registry) {
  Elementwise<Add>::add(registry, "elementwise_add");
  Elementwise<Subtract>::add(registry, "elementwise_sub");
  Elementwise<Multiply>::add(registry, "elementwise_mul");
  Elementwise<Divide>::add(registry, "elementwise_div");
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

Variable square_error_cost(const Variable& x, const Variable& label) {
  return square(elementwise_sub(x, label));
}

}  // namespace layers
#endif

}  // namespace flotilla
