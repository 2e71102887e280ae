// Losses over classes that run along the last dimension.
#include "flotilla/ops/support/layer_builder.h"
#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/ops/support/typed_kernel.h"

namespace flotilla {
namespace {

Shape one_for_each_row(Shape shape) {
  shape.back() = 1;
  return shape;
}

// Each row's wanted distribution, whether it was given whole or as a class.
template <typename T>
struct Targets {
  FLOTILLA_HOST_DEVICE T at(int64_t row, int64_t k) const {
    if (is_soft) return shares[row * classes + k];
    return chosen[row] == k && k != ignored ? T{1} : T{0};
  }

  int64_t classes;
  int64_t ignored;
  bool is_soft;
  const T* shares = nullptr;
  const int64_t* chosen = nullptr;
};

// The two ops differ in their slots, and in whether the input is logits or probabilities.
template <bool FromLogits>
struct CrossEntropy {
  static constexpr const char* kInput = FromLogits ? "Logits" : "X";
  static constexpr const char* kOutput = FromLogits ? "Loss" : "Y";

  static void infer(ShapeContext& context) {
    VarDesc out = context.float_input(kInput);
    expect_var(out.shape.size() >= 2, out, "[..., classes]");
    const bool soft = attr(context.op(), "soft_label", false);
    const VarDesc wanted{.dtype = soft ? out.dtype : kInt64,
                         .shape = soft ? out.shape : one_for_each_row(out.shape)};
    const VarDesc& label = context.input("Label");
    expect_var(label.kind == VarKind::kTensor && label.dtype == wanted.dtype &&
                   shapes_agree(label.shape, wanted.shape),
               label, describe(wanted));
    out.shape = one_for_each_row(out.shape);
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
      const Targets<T> wanted = targets();
      const T* from = data<T>(x);
      T* to = overwrite<T>(out, one_for_each_row(x.shape()));
      share_offsets(out, x);
      Device::for_each(out.size(), [=] FLOTILLA_DEVICE(int64_t r) {
        const T* row = from + r * wanted.classes;
        const LogSumExp<T> total(row, FromLogits ? wanted.classes : 1, 1);
        to[r] = 0;
        for (int64_t k = 0; k < wanted.classes; ++k) {
          const T share = wanted.at(r, k);
          if (share != 0)
            to[r] -= share * (FromLogits ? total.log_softmax(row[k]) : std::log(row[k]));
        }
      });
    }

    Targets<T> targets() {
      const int64_t classes = x.shape().back();
      if (label.dtype() != kInt64) {
        expect_tensor(label, kDataTypeOf<T>, x.shape(), "the label");
        return {classes, ignored, true, data<T>(label)};
      }
      expect_tensor(label, kInt64, one_for_each_row(x.shape()), "the label");
      for (const int64_t chosen : label.values<int64_t>()) {
        if (chosen == ignored || (chosen >= 0 && chosen < classes)) continue;
        fail_argument("a label is {}, but the classes are 0 to {}", chosen, classes - 1);
      }
      classes_chosen = Device::upload(label.values<int64_t>());
      return {classes, ignored, false, nullptr, classes_chosen.get()};
    }

    const Tensor& x;
    const Tensor& label;
    Tensor& out;
    int64_t ignored;
    std::shared_ptr<const int64_t> classes_chosen;
  };

  template <typename Device, typename T>
  struct Backward : Forward<Device, T> {
    explicit Backward(const KernelContext& context)
        : Forward<Device, T>(context, gradient_name(kInput)),
          out_gradient(context.input(gradient_name(kOutput))) {}

    void run() override {
      const Targets<T> wanted = this->targets();
      const T* from = data<T>(this->x);
      const T* d = gradient_data<T>(out_gradient, one_for_each_row(this->x.shape()));
      T* to = overwrite_like<T>(this->out, this->x);
      Device::for_each(out_gradient.size(), [=] FLOTILLA_DEVICE(int64_t r) {
        const T* row = from + r * wanted.classes;
        const LogSumExp<T> total(row, FromLogits ? wanted.classes : 1, 1);
        T mass = 0;
        for (int64_t k = 0; k < wanted.classes; ++k) mass += wanted.at(r, k);
        for (int64_t k = 0; k < wanted.classes; ++k) {
          const T share = wanted.at(r, k);
          const T slope = FromLogits ? mass * std::exp(total.log_softmax(row[k])) - share
                                     : (share == 0 ? T{0} : -share / row[k]);
          to[r * wanted.classes + k] = d[r] * slope;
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

  static Variable layer(const Variable& x, const Variable& label,
                        const CrossEntropyOptions& options) {
    return append_layer(
               type(), {{kInput, {x}}, {"Label", {label}}},
               {{"soft_label", options.soft_label}, {"ignore_index", options.ignore_index}},
               {kOutput})
        .front();
  }
};

}  // namespace

void register_cross_entropy_ops(TargetRegistry& registry) {
  CrossEntropy<false>::add(registry);
  CrossEntropy<true>::add(registry);
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::cross_entropy(const Variable& x, const Variable& label,
                               const CrossEntropyOptions& options) {
  return CrossEntropy<false>::layer(x, label, options);
}

Variable layers::softmax_with_cross_entropy(const Variable& logits, const Variable& label,
                                            const CrossEntropyOptions& options) {
  return CrossEntropy<true>::layer(logits, label, options);
}
#endif

}  // namespace flotilla
