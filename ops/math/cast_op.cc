// The cast op, which converts each element to another type.
#include <cmath>

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

void infer_cast(ShapeContext& context) {
  VarDesc out = context.input("X");
  expect_var(out.kind == VarKind::kTensor &&
                 out.dtype == parse_dtype(attr<std::string>(context.op(), "in_dtype")),
             out, "a dense tensor of the op's in_dtype");
  out.dtype = parse_dtype(attr<std::string>(context.op(), "out_dtype"));
  context.set_output("Out", out);
}

// The gradient is the output's gradient, cast back to the input's type.
std::vector<OpDesc> cast_gradient(const GradientContext& context) {
  const Attributes& attrs = context.op.attrs;
  return {{"cast",
           {{"X", context.output_gradients("Out")}},
           {{"Out", context.input_gradients("X")}},
           {{"in_dtype", attrs.at("out_dtype")}, {"out_dtype", attrs.at("in_dtype")}}}};
}

// Converts one element. A float that an integer cannot hold saturates, and a NaN becomes 0.
template <typename To, typename From>
FLOTILLA_HOST_DEVICE To converted(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != From{0};
  } else {
    if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
      constexpr auto kHighest =
          static_cast<To>(sizeof(To) == sizeof(int64_t) ? INT64_MAX : INT32_MAX);
      if (x >= static_cast<From>(kHighest)) return kHighest;
      if (x < -static_cast<From>(kHighest)) return -kHighest - 1;
      if (std::isnan(x)) return 0;
    }
    return static_cast<To>(x);
  }
}

// T is the output's type.
template <typename Device, typename T>
struct CastKernel : Kernel {
  explicit CastKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")) {}

  void run() override {
    with_any_type(x.dtype(), [&]<typename From>(From) {
      if constexpr (std::is_integral_v<From>) {
        convert(Device::upload(x.values<From>()).get());
      } else {
        convert(data<From>(x));
      }
    });
  }

  template <typename From>
  void convert(const From* from) {
    T* to = overwrite_like<T>(out, x);
    Device::for_each(x.size(), [=] FLOTILLA_DEVICE(int64_t i) { to[i] = converted<T>(from[i]); });
  }

  const Tensor& x;
  Tensor& out;
};

std::unique_ptr<Kernel> cast_kernel(const KernelContext& context) {
  return with_any_type(context.output_desc("Out").dtype, [&]<typename T>(T) {
    return make_kernel<CastKernel<TargetDevice, T>>(context);
  });
}

}  // namespace

void register_cast_op(TargetRegistry& registry) {
  registry.add(
      {.type = "cast", .infer = infer_cast, .gradient = cast_gradient, .kernel = cast_kernel});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::cast(const Variable& x, DataType dtype) {
  return append_layer("cast", {{"X", {x}}},
                      {{"in_dtype", std::string(dtype_name(x.dtype()))},
                       {"out_dtype", std::string(dtype_name(dtype))}});
}
#endif

}  // namespace flotilla
