// The cross-entropy losses over several classes, which run along the input's last dimension.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"

namespace flotilla {
namespace {

Shape row_loss_shape(Shape shape) {
  shape.back() = 1;
  return shape;
}

// The target distribution of each row. A soft label gives the probabilities, and a hard label gives
// the class whose probability is 1. It points into device memory that it does not own.
template <typename T>
struct Targets {
  FLOTILLA_HOST_DEVICE T at(int64_t row, int64_t k) const {
    if (is_soft) return soft_labels[row * classes + k];
    return hard_labels[row] == k && k != ignored ? T{1} : T{0};
  }

  int64_t classes;
  int64_t ignored;
  bool is_soft;
  const T* soft_labels = nullptr;
  const int64_t* hard_labels = nullptr;
};

// Defines softmax_with_cross_entropy, whose input is logits, or cross_entropy, whose input is
// probabilities. The two also differ in the names of their slots.
template <bool FromLogits>
struct CrossEntropy {
  static constexpr const char* kInput = FromLogits ? "Logits" : "X";
  static constexpr const char* kOutput = FromLogits ? "Loss" : "Y";

  static void infer(ShapeContext& context) {
    VarDesc out = context.float_input(kInput);
    expect_var(out.shape.size() >= 2, out, "[..., classes]");
    const bool soft = attr(context.op(), "soft_label", false);
    const VarDesc expected{.dtype = soft ? out.dtype : kInt64,
                           .shape = soft ? out.shape : row_loss_shape(out.shape)};
    const VarDesc& label = context.input("Label");
    expect_var(label.kind == VarKind::kTensor && label.dtype == expected.dtype &&
                   shapes_agree(label.shape, expected.shape),
               label, describe(expected));
    out.shape = row_loss_shape(out.shape);
    context.set_output(kOutput, out);
  }

  template <typename Device, typename T>
  struct Forward : Kernel {
    explicit Forward(const KernelContext& context, const std::string& result = kOutput)
        : x(context.input(kInput)),
          label(context.input("Label")),
          out(context.output(result)),
          ignored(attr<int64_t>(context.op, "ignore_index", -100)) {}

    void run() override {
      const Targets<T> targets = read_targets();
      const T* from = data<T>(x);
      T* to = overwrite<T>(out, row_loss_shape(x.shape()));
      share_offsets(out, x);
      Device::for_each(out.size(), [=] FLOTILLA_DEVICE(int64_t r) {
        const T* row = from + r * targets.classes;
        const LogSumExp<T> total(row, FromLogits ? targets.classes : 1, 1);
        to[r] = 0;
        for (int64_t k = 0; k < targets.classes; ++k) {
          const T target = targets.at(r, k);
          if (target != 0)
            to[r] -= target * (FromLogits ? total.log_softmax(row[k]) : std::log(row[k]));
        }
      });
    }

    // Checks the batch's labels, and makes them readable on the device.
    Targets<T> read_targets() {
      const int64_t classes = x.shape().back();
      if (label.dtype() != kInt64) {
        expect_tensor(label, kDataTypeOf<T>, x.shape(), "the label");
        return {classes, ignored, true, data<T>(label)};
      }
      expect_tensor(label, kInt64, row_loss_shape(x.shape()), "the label");
      for (const int64_t given : label.values<int64_t>()) {
        if (given == ignored || (given >= 0 && given < classes)) continue;
        fail_argument("a label is {}, but the classes are 0 to {}", given, classes - 1);
      }
      uploaded_labels = Device::upload(label.values<int64_t>());
      return {classes, ignored, false, nullptr, uploaded_labels.get()};
    }

    const Tensor& x;
    const Tensor& label;
    Tensor& out;
    int64_t ignored;
    std::shared_ptr<const int64_t> uploaded_labels;
  };

  // The inherited `out` is the input's gradient.
  template <typename Device, typename T>
  struct Backward : Forward<Device, T> {
    explicit Backward(const KernelContext& context)
        : Forward<Device, T>(context, gradient_name(kInput)),
          out_gradient(context.input(gradient_name(kOutput))) {}

    void run() override {
      const Targets<T> targets = this->read_targets();
      const T* from = data<T>(this->x);
      const T* d = gradient_data<T>(out_gradient, row_loss_shape(this->x.shape()));
      T* to = overwrite_like<T>(this->out, this->x);
      Device::for_each(out_gradient.size(), [=] FLOTILLA_DEVICE(int64_t r) {
        const T* row = from + r * targets.classes;
        const LogSumExp<T> total(row, FromLogits ? targets.classes : 1, 1);
        T target_sum = 0;
        for (int64_t k = 0; k < targets.classes; ++k) target_sum += targets.at(r, k);
        for (int64_t k = 0; k < targets.classes; ++k) {
          const T target = targets.at(r, k);
          const T derivative = FromLogits
                                   ? target_sum * std::exp(total.log_softmax(row[k])) - target
                                   : (target == 0 ? T{0} : -target / row[k]);
          to[r * targets.classes + k] = d[r] * derivative;
        }
      });
    }

    const Tensor& out_gradient;
  };

  static const char* type() { return FromLogits ? "softmax_with_cross_entropy" : "cross_entropy"; }

  static void add(OpRegistry& registry) {
    registry.add({.type = type(),
                  .infer = infer,
                  .gradient = gradient_op({kInput, "Label"}, {kInput}, kOutput),
                  .kernel = float_kernel<Forward>});
    registry.add({.type = std::string(type()) + "_grad", .kernel = float_kernel<Backward>});
  }
};

}  // namespace

void register_cross_entropy_ops(TargetRegistry& registry) {
  CrossEntropy<false>::add(registry);
  CrossEntropy<true>::add(registry);
}

#ifndef FLOTILLA_OTHER_DEVICE
namespace {

template <typename Op>
Variable append_cross_entropy(const Variable& x, const Variable& label,
                              const CrossEntropyOptions& options) {
  const Attributes attrs = {{"soft_label", options.soft_label},
                            {"ignore_index", options.ignore_index}};
  return append_layer(Op::type(), {{Op::kInput, {x}}, {"Label", {label}}}, attrs, {Op::kOutput})
      .front();
}

}  // namespace

Variable layers::cross_entropy(const Variable& x, const Variable& label,
                               const CrossEntropyOptions& options) {
  return append_cross_entropy<CrossEntropy<false>>(x, label, options);
}

Variable layers::softmax_with_cross_entropy(const Variable& logits, const Variable& label,
                                            const CrossEntropyOptions& options) {
  return append_cross_entropy<CrossEntropy<true>>(logits, label, options);
}
#endif

}  // namespace flotilla
