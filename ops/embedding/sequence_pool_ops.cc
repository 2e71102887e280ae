// The sequence_pool op, which reduces each sequence of rows to one row.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

enum class Pooling { kSum, kAverage, kSqrt, kMax, kFirst, kLast };

Pooling pooling_of(const OpDesc& op) {
  // The names are in the order of Pooling.
  const Names types = {"SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST"};
  const auto type = attr<std::string>(op, "pooltype", "AVERAGE");
  const auto found = std::ranges::find(types, type);
  if (found == types.end()) {
    fail_argument("the pool type is {}; it must be one of {}", quote(type), join(types));
  }
  return static_cast<Pooling>(found - types.begin());
}

// Returns the factor that a sum, an average or a sqrt pooling applies to each row of a sequence.
template <typename T>
FLOTILLA_HOST_DEVICE T row_weight(Pooling pooling, int64_t length) {
  if (pooling == Pooling::kSum || length == 0) return 1;
  const auto count = static_cast<T>(length);
  return 1 / (pooling == Pooling::kSqrt ? std::sqrt(count) : count);
}

// Returns whether each element of the result is taken from one row, and is not a sum of rows.
bool picks_a_row(Pooling pooling) { return pooling >= Pooling::kMax; }

// Returns the row in [first, end) whose element the pooling picks for this column. The range must
// not be empty.
template <typename T>
FLOTILLA_HOST_DEVICE int64_t picked_row(Pooling pooling, const T* column, int64_t width,
                                        int64_t first, int64_t end) {
  if (pooling == Pooling::kLast) return end - 1;
  int64_t best = first;
  for (int64_t r = first + 1; pooling == Pooling::kMax && r < end; ++r) {
    if (column[r * width] > column[best * width]) best = r;
  }
  return best;
}

Shape pooled_shape(const Tensor& x) {
  if (x.offsets().empty()) fail_argument("the input has no offsets");
  Shape shape = x.shape();
  shape[0] = std::ssize(x.offsets()) - 1;
  return shape;
}

void infer_sequence_pool(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  expect_var(out.lod_level == 1, out, "a sequence, from data with lod_level 1");
  pooling_of(context.op());
  out.shape[0] = kUnknownDim;
  out.lod_level = 0;
  context.set_output("Out", out);
}

template <typename Device, typename T>
struct SequencePoolKernel : Kernel {
  explicit SequencePoolKernel(const KernelContext& context)
      : x(context.input("X")),
        out(context.output("Out")),
        pooling(pooling_of(context.op)),
        pad_value(static_cast<T>(attr(context.op, "pad_value", 0.0))) {}

  void run() override {
    T* to = overwrite<T>(out, pooled_shape(x));
    const int64_t width = element_count(x.shape(), 1);
    const T* from = data<T>(x);
    const Pooling how = pooling;
    const bool picks = picks_a_row(how);
    const T pad = pad_value;
    const BaggedRows<T> sequences{from, width, {.offsets = x.offsets().data()}};
    if (!picks) Device::pool(std::span(&sequences, 1), row_count(out), to);
    if (how == Pooling::kSum && pad == 0) return;
    const std::shared_ptr<const int64_t> uploaded_offsets = Device::upload(std::span(x.offsets()));
    const int64_t* offsets = uploaded_offsets.get();
    Device::for_each(row_count(out), width, [=] FLOTILLA_DEVICE(int64_t s, int64_t c) {
      T& result = to[s * width + c];
      if (offsets[s] == offsets[s + 1]) {
        result = pad;
      } else if (picks) {
        result = from[picked_row(how, from + c, width, offsets[s], offsets[s + 1]) * width + c];
      } else {
        result *= row_weight<T>(how, offsets[s + 1] - offsets[s]);
      }
    });
  }

  const Tensor& x;
  Tensor& out;
  Pooling pooling;
  T pad_value;
};

template <typename Device, typename T>
struct SequencePoolGradKernel : Kernel {
  explicit SequencePoolGradKernel(const KernelContext& context)
      : x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")),
        pooling(pooling_of(context.op)) {}

  void run() override {
    const T* d = gradient_data<T>(out_gradient, pooled_shape(x));
    T* to = overwrite_like<T>(x_gradient, x);
    const int64_t width = element_count(x.shape(), 1);
    const std::shared_ptr<const int64_t> uploaded_offsets = Device::upload(std::span(x.offsets()));
    const int64_t* offsets = uploaded_offsets.get();
    const Pooling how = pooling;
    if (picks_a_row(how)) {
      const T* from = data<T>(x);
      Device::for_each(row_count(out_gradient), width, [=] FLOTILLA_DEVICE(int64_t s, int64_t c) {
        if (offsets[s] == offsets[s + 1]) return;
        const int64_t picked = picked_row(how, from + c, width, offsets[s], offsets[s + 1]);
        for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
          to[r * width + c] = r == picked ? d[s * width + c] : T{0};
        }
      });
      return;
    }
    Device::for_each(row_count(out_gradient), [=] FLOTILLA_DEVICE(int64_t s) {
      const T weight = row_weight<T>(how, offsets[s + 1] - offsets[s]);
      for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
        for (int64_t c = 0; c < width; ++c) to[r * width + c] = weight * d[s * width + c];
      }
    });
  }

  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  Pooling pooling;
};

}  // namespace

void register_sequence_pool_ops(TargetRegistry& registry) {
  registry.add({.type = "sequence_pool",
                .infer = infer_sequence_pool,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = float_kernel<SequencePoolKernel>});
  registry.add({.type = "sequence_pool_grad", .kernel = float_kernel<SequencePoolGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::sequence_pool(const Variable& x, const std::string& pool_type, double pad_value) {
  std::string upper = pool_type;
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return append_layer("sequence_pool", {{"X", {x}}},
                      {{"pooltype", upper}, {"pad_value", pad_value}});
}
#endif

}  // namespace flotilla
