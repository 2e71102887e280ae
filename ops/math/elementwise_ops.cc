// Arithmetic on two tensors, of which the second may be repeated to fit the first.
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

// An operation has `value(x, y)`, and the gradients `dx(y, d)` and `dy(x, y, d)` for an output
// gradient d. For a linear one dx is d and dy ignores x, so x need not be kept.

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

// X seen as [outer, kept, inner], where Y has the `kept` elements.
struct Extents {
  int64_t outer;
  int64_t kept;
  int64_t inner;
};

// Which of X's dimensions Y runs along. It is settled from the declared shapes, so that a batch
// of one is never taken for a dimension to repeat.
class Alignment {
 public:
  Alignment(const OpDesc& op, const Shape& x, const Shape& y) : end_(y.size()) {
    const int64_t axis = attr<int64_t>(op, "axis", -1);
    const int64_t start = axis == -1 ? std::ssize(x) - std::ssize(y) : axis;
    while (end_ > 0 && y[end_ - 1] == 1) --end_;
    while (begin_ < end_ && y[begin_] == 1) ++begin_;
    if (start < 0 || start > std::ssize(x) - std::ssize(y)) fail_to_fit(x, y);
    start_ = start;
  }

  Extents extents(const Shape& x, const Shape& y) const {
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

// body(element of X, element of Y), with whichever inner loop is contiguous.
template <typename Device, typename Body>
void for_each_pair(Extents extents, Body body) {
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
  Alignment(context.op(), x.shape, y.shape).extents(x.shape, y.shape);
  context.set_output("Out", x);
}

template <typename Operation>
struct Elementwise {
  template <typename Device, typename T>
  struct Forward : Kernel {
    explicit Forward(const KernelContext& context)
        : x(context.input("X")),
          y(context.input("Y")),
          out(context.output("Out")),
          alignment(context.op, context.input_desc("X").shape, context.input_desc("Y").shape) {}

    void run() override {
      const Extents extents = alignment.extents(x.shape(), y.shape());
      const T* left = data<T>(x);
      const T* right = data<T>(y);
      T* to = overwrite_like<T>(out, x);
      for_each_pair<Device>(extents, [=] FLOTILLA_DEVICE(int64_t i, int64_t k) {
        to[i] = Operation::value(left[i], right[k]);
      });
    }

    const Tensor& x;
    const Tensor& y;
    Tensor& out;
    Alignment alignment;
  };

  template <typename Device, typename T>
  struct Backward : Kernel {
    explicit Backward(const KernelContext& context)
        : out_gradient(context.input("Out@GRAD")),
          x(Operation::kLinear ? out_gradient : context.input("X")),
          y(context.input("Y")),
          x_gradient(context.optional_output("X@GRAD")),
          y_gradient(context.optional_output("Y@GRAD")),
          alignment(context.op, context.input_desc("Out@GRAD").shape,
                    context.input_desc("Y").shape) {}

    void run() override {
      const Extents extents = alignment.extents(x.shape(), y.shape());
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

    const Tensor& out_gradient;
    const Tensor& x;
    const Tensor& y;
    Tensor* x_gradient;
    Tensor* y_gradient;
    Alignment alignment;
  };

  static void add(OpRegistry& registry, const std::string& type) {
    registry.add(
        {.type = type,
         .infer = infer_elementwise,
         .gradient = gradient_op(Operation::kLinear ? Names{"Y"} : Names{"X", "Y"}, {"X", "Y"}),
         .kernel = float_kernel<Forward>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<Backward>});
  }
};

Variable elementwise(const std::string& type, const Variable& x, const Variable& y, int64_t axis) {
  return append_layer(type, {{"X", {x}}, {"Y", {y}}}, {{"axis", axis}});
}

}  // namespace

void register_elementwise_ops(TargetRegistry& registry) {
  Elementwise<Add>::add(registry, "elementwise_add");
  Elementwise<Subtract>::add(registry, "elementwise_sub");
  Elementwise<Multiply>::add(registry, "elementwise_mul");
  Elementwise<Divide>::add(registry, "elementwise_div");
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace layers {

Variable elementwise_add(const Variable& x, const Variable& y, int axis) {
  return elementwise("elementwise_add", x, y, axis);
}

Variable elementwise_sub(const Variable& x, const Variable& y, int axis) {
  return elementwise("elementwise_sub", x, y, axis);
}

Variable elementwise_mul(const Variable& x, const Variable& y, int axis) {
  return elementwise("elementwise_mul", x, y, axis);
}

Variable elementwise_div(const Variable& x, const Variable& y, int axis) {
  return elementwise("elementwise_div", x, y, axis);
}

Variable square_error_cost(const Variable& x, const Variable& label) {
  return square(elementwise_sub(x, label));
}

}  // namespace layers
#endif

}  // namespace flotilla
