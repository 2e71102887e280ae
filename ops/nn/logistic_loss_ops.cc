// The logistic losses, for labels between 0 and 1. One takes logits, and the others probabilities.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

// Each loss below names its op's slots, and defines `value(x, label)` and `derivative(x, label)`.
// The kernel calls `prepare` with each batch before it calls either.

template <typename T>
struct LossOfLogits {
  static constexpr const char* kInput = "X";
  static constexpr const char* kLabel = "Label";
  static constexpr const char* kOutput = "Out";

  explicit LossOfLogits(const OpDesc& op)
      : ignored(static_cast<T>(attr<int64_t>(op, "ignore_index", -100))),
        normalize(attr(op, "normalize", false)) {}

  // Counts the labels that are not ignored. The count stays on the device, in `scratch`.
  template <typename Device>
  void prepare(const T* /*x*/, const T* labels, int64_t count, Tensor& scratch) {
    if (!normalize) return;
    T* total = overwrite<T>(scratch, {1});
    Device::reduce(1, 1, count, total,
                   [labels, skip = ignored] FLOTILLA_DEVICE(int64_t i, int64_t) {
                     return labels[i] == skip ? T{0} : T{1};
                   });
    label_count = total;
  }

  FLOTILLA_HOST_DEVICE T weight() const { return normalize ? 1 / *label_count : T{1}; }

  FLOTILLA_HOST_DEVICE T value(T x, T y) const {
    return y == ignored ? T{0} : weight() * logistic_loss(x, y);
  }
  FLOTILLA_HOST_DEVICE T derivative(T x, T y) const {
    return y == ignored ? T{0} : weight() * (logistic(x) - y);
  }

  T ignored;
  bool normalize;
  const T* label_count = nullptr;  // How many labels are not ignored.
};

template <typename T>
struct LossOfProbabilities {
  static constexpr const char* kInput = "Predicted";
  static constexpr const char* kLabel = "Labels";
  static constexpr const char* kOutput = "Loss";

  explicit LossOfProbabilities(const OpDesc& op)
      : epsilon(static_cast<T>(attr<double>(op, "epsilon"))) {}

  template <typename Device>
  void prepare(const T* /*x*/, const T* /*labels*/, int64_t /*count*/, Tensor& /*scratch*/) {}

  FLOTILLA_HOST_DEVICE T value(T p, T y) const {
    return -y * std::log(p + epsilon) - (1 - y) * std::log(1 - p + epsilon);
  }
  FLOTILLA_HOST_DEVICE T derivative(T p, T y) const {
    return (1 - y) / (1 - p + epsilon) - y / (p + epsilon);
  }

  T epsilon;
};

template <typename T>
struct BoundedLossOfProbabilities {
  static constexpr const char* kInput = "X";
  static constexpr const char* kLabel = "Label";
  static constexpr const char* kOutput = "Out";

  explicit BoundedLossOfProbabilities(const OpDesc& /*op*/) {}

  // A GPU does not wait for this check. There, the loss of such an input is a NaN.
  template <typename Device>
  void prepare(const T* x, const T* /*labels*/, int64_t count, Tensor& /*scratch*/) {
    for (int64_t i = 0; Device::kIsHost && i < count; ++i) {
      if (x[i] < 0 || x[i] > 1) fail_argument("an input is {}, which is not a probability", x[i]);
    }
  }

  FLOTILLA_HOST_DEVICE static T bounded_log(T p) {
    const T logarithm = std::log(p);
    return logarithm < -100 ? T{-100} : logarithm;
  }
  FLOTILLA_HOST_DEVICE T value(T p, T y) const {
    return (y - 1) * bounded_log(1 - p) - y * bounded_log(p);
  }
  FLOTILLA_HOST_DEVICE T derivative(T p, T y) const {
    const T least = static_cast<T>(1e-12);
    return (p - y) / (p * (1 - p) < least ? least : p * (1 - p));
  }
};

// Defines the op of one loss, and its gradient op.
template <template <typename> typename Loss>
struct LossOps {
  using Slot = Loss<float>;

  template <typename Device, typename T>
  struct Forward : Kernel {
    explicit Forward(const KernelContext& context, const std::string& result = Slot::kOutput)
        : x(context.input(Slot::kInput)),
          label(context.input(Slot::kLabel)),
          out(context.output(result)),
          loss(context.op) {}

    void run() override {
      map([] FLOTILLA_DEVICE(const Loss<T>& f, T input, T y, int64_t) {
        return f.value(input, y);
      });
    }

    // Sets each element i of `out` to rule(loss, x[i], label[i], i).
    template <typename Rule>
    void map(Rule rule) {
      expect_tensor(label, kDataTypeOf<T>, x.shape(), "the label");
      const T* from = data<T>(x);
      const T* y = data<T>(label);
      T* to = overwrite_like<T>(out, x);
      loss.template prepare<Device>(from, y, x.size(), scratch);
      Device::for_each(x.size(), [=, f = loss] FLOTILLA_DEVICE(int64_t i) {
        to[i] = rule(f, from[i], y[i], i);
      });
    }

    const Tensor& x;
    const Tensor& label;
    Tensor& out;
    Loss<T> loss;
    Tensor scratch;
  };

  // The inherited `out` is the input's gradient.
  template <typename Device, typename T>
  struct Backward : Forward<Device, T> {
    explicit Backward(const KernelContext& context)
        : Forward<Device, T>(context, gradient_name(Slot::kInput)),
          out_gradient(context.input(gradient_name(Slot::kOutput))) {}

    void run() override {
      const T* d = gradient_data<T>(out_gradient, this->x.shape());
      this->map([d] FLOTILLA_DEVICE(const Loss<T>& f, T input, T y, int64_t i) {
        return d[i] * f.derivative(input, y);
      });
    }

    const Tensor& out_gradient;
  };

  static void infer(ShapeContext& context) {
    const VarDesc& x = context.float_input(Slot::kInput);
    const VarDesc& label = context.input_typed_as(Slot::kLabel, x);
    expect_var(shapes_agree(label.shape, x.shape), label,
               fmt::format("of the same shape as {}, {}", quote(x.name), describe(x)));
    context.set_output(Slot::kOutput, x);
  }

  static void add(OpRegistry& registry, const std::string& type) {
    registry.add(
        {.type = type,
         .infer = infer,
         .gradient = gradient_op({Slot::kInput, Slot::kLabel}, {Slot::kInput}, Slot::kOutput),
         .kernel = float_kernel<Forward>});
    registry.add({.type = type + "_grad", .kernel = float_kernel<Backward>});
  }
};

}  // namespace

void register_logistic_loss_ops(TargetRegistry& registry) {
  LossOps<LossOfLogits>::add(registry, "sigmoid_cross_entropy_with_logits");
  LossOps<LossOfProbabilities>::add(registry, "log_loss");
  LossOps<BoundedLossOfProbabilities>::add(registry, "bce_loss");
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::sigmoid_cross_entropy_with_logits(const Variable& x, const Variable& label,
                                                   const SigmoidCrossEntropyOptions& options) {
  return append_layer("sigmoid_cross_entropy_with_logits", {{"X", {x}}, {"Label", {label}}},
                      {{"ignore_index", options.ignore_index}, {"normalize", options.normalize}});
}

Variable layers::log_loss(const Variable& p, const Variable& label, double epsilon) {
  return append_layer("log_loss", {{"Predicted", {p}}, {"Labels", {label}}}, {{"epsilon", epsilon}},
                      {"Loss"})
      .front();
}

Variable layers::binary_cross_entropy(const Variable& p, const Variable& label) {
  return append_layer("bce_loss", {{"X", {p}}, {"Label", {label}}});
}
#endif

}  // namespace flotilla
