// Clipping and regularisation. A gradient is a dense tensor or some rows of a table, and stays so.
#include <cmath>

#include "flotilla/ops/support/op_families.h"
#include "flotilla/ops/support/scalar_math.h"
#include "flotilla/ops/support/typed_kernel.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

// A gradient and what it is changed into.
class Change {
 public:
  Change(const KernelContext& context, size_t position = 0)
      : kind_(var_in(context.block, names_in(context.op.inputs, "X").at(position)).kind),
        from_(context.value(names_in(context.op.inputs, "X").at(position), kind_)),
        to_(context.value(names_in(context.op.outputs, "Out").at(position), kind_)) {}

  bool is_sparse() const { return kind_ == VarKind::kSparseRows; }
  const Tensor& ids() const { return from_.rows.ids; }
  const Tensor& elements() const { return is_sparse() ? from_.rows.values : from_.tensor; }

  // The result's element i is rule(the gradient's element i, i).
  template <typename Device, typename T, typename Rule>
  void apply(Rule rule) const {
    if (is_sparse()) {
      to_.rows.ids = ids();
      to_.rows.counts = from_.rows.counts;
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

void infer_changes(ShapeContext& context) {
  std::vector<VarDesc> gradients;
  for (const std::string& name : names_in(context.op().inputs, "X")) {
    const VarDesc& gradient = gradients.emplace_back(context.var(name));
    expect_var(gradient.kind != VarKind::kTable && gradient.dtype != kInt64, gradient,
               "a gradient");
  }
  if (gradients.empty()) fail_argument("it needs a gradient");
  context.set_outputs("Out", gradients);
}

template <typename Device, typename T>
struct ClipByValueKernel : Kernel {
  explicit ClipByValueKernel(const KernelContext& context)
      : change(context),
        min(static_cast<T>(attr<double>(context.op, "min"))),
        max(static_cast<T>(attr<double>(context.op, "max"))) {}

  void run() override {
    change.apply<Device, T>(
        [low = min, high = max] FLOTILLA_DEVICE(T g, int64_t) { return clipped(g, low, high); });
  }

  Change change;
  T min;
  T max;
};

// Its gradients may differ in type.
template <typename Device>
struct ClipByNormKernel : Kernel {
  explicit ClipByNormKernel(const KernelContext& context)
      : max_norm(attr<double>(context.op, "max_norm")) {
    for (size_t i = 0; i < names_in(context.op.inputs, "X").size(); ++i)
      changes.emplace_back(context, i);
  }

  // The norm stays on the device, where the factor takes the place of the first sum.
  void run() override {
    const int64_t count = std::ssize(changes);
    double* sums = overwrite<double>(squares, {count});
    for (int64_t i = 0; i < count; ++i) {
      const Tensor& gradient = changes[i].elements();
      with_float_type(gradient.dtype(), [&]<typename T>(T) { sum_squares<T>(gradient, sums + i); });
    }
    Device::for_each(1, [=, most = max_norm] FLOTILLA_DEVICE(int64_t) {
      for (int64_t i = 1; i < count; ++i) sums[0] += sums[i];
      const double norm = std::sqrt(sums[0]);
      sums[0] = most / (norm < most ? most : norm);
    });
    for (const Change& change : changes)
      with_float_type(change.elements().dtype(), [&]<typename T>(T) { scale<T>(change, sums); });
  }

  template <typename T>
  static void sum_squares(const Tensor& gradient, double* sum) {
    const T* g = data<T>(gradient);
    Device::reduce(1, 1, gradient.size(), sum,
                   [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return double{g[i]} * g[i]; });
  }

  template <typename T>
  static void scale(const Change& change, const double* factor) {
    change.apply<Device, T>(
        [=] FLOTILLA_DEVICE(T g, int64_t) { return g * static_cast<T>(*factor); });
  }

  std::vector<Change> changes;
  double max_norm;
  Tensor squares;
};

template <typename Device, typename T>
struct RegularizeKernel : Kernel {
  explicit RegularizeKernel(const KernelContext& context)
      : change(context),
        parameter(context.value(name_in(context.op.inputs, "Param"),
                                change.is_sparse() ? VarKind::kTable : VarKind::kTensor)),
        l1(static_cast<T>(attr<double>(context.op, "l1"))),
        l2(static_cast<T>(attr<double>(context.op, "l2"))) {}

  void run() override {
    if (change.is_sparse()) {
      parameter.table->read(change.ids().template values<int64_t>(),
                            SparseTable::Absent::kInitialValue, rows);
    }
    const Tensor& weights = change.is_sparse() ? rows : parameter.tensor;
    expect_tensor(change.elements(), kDataTypeOf<T>, weights.shape(), "the gradient");
    change.apply<Device, T>([w = data<T>(weights), a = l1, b = l2] FLOTILLA_DEVICE(T g, int64_t i) {
      return g + a * sign_of(w[i]) + b * w[i];
    });
  }

  Change change;
  const Value& parameter;
  T l1;
  T l2;
  Tensor rows;
};

}  // namespace

void register_gradient_ops(TargetRegistry& registry) {
  registry.add(
      {.type = "clip_by_value", .infer = infer_changes, .kernel = float_kernel<ClipByValueKernel>});
  registry.add({.type = "clip_by_norm",
                .infer = infer_changes,
                .kernel = make_kernel<ClipByNormKernel<TargetDevice>>});
  registry.add(
      {.type = "regularize", .infer = infer_changes, .kernel = float_kernel<RegularizeKernel>});
}

}  // namespace flotilla
