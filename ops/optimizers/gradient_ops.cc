// The ops that clip and regularise gradients. A gradient is either a dense tensor or some rows of a
// table, and each result is of the same kind as its input.
#include <cmath>

#include "flotilla/ops/support/define_op.h"
#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

// One gradient of the op's slot X and the matching result in its slot Out. It lets a kernel treat
// dense and sparse gradients alike.
class GradientTransform {
 public:
  GradientTransform(const KernelContext& context, size_t position = 0)
      : kind_(var_in(context.block, names_in(context.op.inputs, "X").at(position)).kind),
        from_(context.value(names_in(context.op.inputs, "X").at(position), kind_)),
        to_(context.value(names_in(context.op.outputs, "Out").at(position), kind_)) {}

  bool is_sparse() const { return kind_ == VarKind::kSparseRows; }
  const Tensor& ids() const { return from_.rows.ids; }
  const Tensor& elements() const { return is_sparse() ? from_.rows.values : from_.tensor; }

  // Sets each element i of the result to rule(element i of the gradient, i).
  template <typename Device, typename T, typename Rule>
  void apply(Rule rule) const {
    if (is_sparse()) {
      to_.rows.ids = ids();
      to_.rows.counts = from_.rows.counts;
      to_.rows.examples = from_.rows.examples;
    }
    const T* from = data<T>(elements());
    T* to = overwrite_like<T>(is_sparse() ? to_.rows.values : to_.tensor, elements());
    Device::for_each(elements().size(),
                     [=] FLOTILLA_DEVICE(int64_t i) { to[i] = rule(from[i], i); });
  }

 private:
  VarKind kind_;
  const Value& from_;
  Value& to_;
};

void infer_gradient_transform(ShapeContext& context) {
  std::vector<VarDesc> gradients;
  for (const std::string& name : names_in(context.op().inputs, "X")) {
    const VarDesc& gradient = gradients.emplace_back(context.var(name));
    expect_var(gradient.kind != VarKind::kTable && is_float(gradient.dtype), gradient,
               "a gradient");
  }
  if (gradients.empty()) fail_argument("it needs a gradient");
  context.set_outputs("Out", gradients);
}

template <typename Device, typename T>
struct ClipByValueKernel : Kernel {
  explicit ClipByValueKernel(const KernelContext& context)
      : transform(context),
        min(static_cast<T>(attr<double>(context.op, "min"))),
        max(static_cast<T>(attr<double>(context.op, "max"))) {}

  void run() override {
    transform.apply<Device, T>(
        [low = min, high = max] FLOTILLA_DEVICE(T g, int64_t) { return clipped(g, low, high); });
  }

  GradientTransform transform;
  T min;
  T max;
};

// Scales gradients down so that their joint norm is at limit max_norm. They may differ in type.
template <typename Device>
struct ClipByNormKernel : Kernel {
  explicit ClipByNormKernel(const KernelContext& context)
      : max_norm(attr<double>(context.op, "max_norm")) {
    for (size_t i = 0; i < names_in(context.op.inputs, "X").size(); ++i)
      transforms.emplace_back(context, i);
  }

  // The host never waits for the norm. The device computes the scale factor, and stores it over the
  // first sum of squares.
  void run() override {
    const int64_t count = std::ssize(transforms);
    double* sums = overwrite<double>(squares, {count});
    for (int64_t i = 0; i < count; ++i) {
      const Tensor& gradient = transforms[i].elements();
      with_float_type(gradient.dtype(), [&]<typename T>(T) { sum_squares<T>(gradient, sums + i); });
    }
    Device::for_each(1, [=, limit = max_norm] FLOTILLA_DEVICE(int64_t) {
      for (int64_t i = 1; i < count; ++i) sums[0] += sums[i];
      const double norm = std::sqrt(sums[0]);
      sums[0] = limit / (norm < limit ? limit : norm);
    });
    for (const GradientTransform& transform : transforms)
      with_float_type(transform.elements().dtype(),
                      [&]<typename T>(T) { scale<T>(transform, sums); });
  }

  template <typename T>
  static void sum_squares(const Tensor& gradient, double* sum) {
    const T* g = data<T>(gradient);
    Device::reduce(1, 1, gradient.size(), sum,
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return double{g[i]} * g[i]; });
  }

  template <typename T>
  static void scale(const GradientTransform& transform, const double* factor) {
    transform.apply<Device, T>(
        [=] FLOTILLA_DEVICE(T g, int64_t) { return g * static_cast<T>(*factor); });
  }

  std::vector<GradientTransform> transforms;
  double max_norm;
  Tensor squares;
};

// Adds l1 * sign(w) + l2 * w to the gradient of each weight w.
template <typename Device, typename T>
struct RegularizeKernel : Kernel {
  explicit RegularizeKernel(const KernelContext& context)
      : transform(context),
        parameter(context.value(name_in(context.op.inputs, "Param"),
                                transform.is_sparse() ? VarKind::kTable : VarKind::kTensor)),
        l1(static_cast<T>(attr<double>(context.op, "l1"))),
        l2(static_cast<T>(attr<double>(context.op, "l2"))) {}

  void run() override {
    if (transform.is_sparse()) {
      parameter.table->read(transform.ids().template values<int64_t>(),
                            SparseTable::Absent::kInitialValue, rows);
    }
    const Tensor& weights = transform.is_sparse() ? rows : parameter.tensor;
    expect_tensor(transform.elements(), kDataTypeOf<T>, weights.shape(), "the gradient");
    transform.apply<Device, T>([w = data<T>(weights), a = l1, b = l2] FLOTILLA_DEVICE(
                                   T g, int64_t i) { return g + a * sign_of(w[i]) + b * w[i]; });
  }

  GradientTransform transform;
  const Value& parameter;
  T l1;
  T l2;
  Tensor rows;  // The weights of the gradient's ids, if the parameter is a table.
};

}  // namespace

void register_gradient_ops(TargetRegistry& registry) {
  registry.add({.type = "clip_by_value",
                .infer = infer_gradient_transform,
                .kernel = float_kernel<ClipByValueKernel>});
  registry.add({.type = "clip_by_norm",
                .infer = infer_gradient_transform,
                .kernel = make_kernel<ClipByNormKernel<TargetDevice>>});
  registry.add({.type = "regularize",
                .infer = infer_gradient_transform,
                .kernel = float_kernel<RegularizeKernel>});
}

}  // namespace flotilla
