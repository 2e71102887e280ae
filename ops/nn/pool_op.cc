// The pool2d op, which takes the largest or the mean of the cells in each position of a window.
#include "flotilla/ops/nn/window.h"
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

bool takes_largest(const OpDesc& op) {
  const auto type = attr<std::string>(op, "pooling_type");
  if (type != "max" && type != "avg")
    fail_argument("the pool type is {}; it must be max or avg", quote(type));
  return type == "max";
}

Shape pooled_image_shape(const Shape& image, const Window& window) {
  return {image[0], image[1], window.rows.positions, window.columns.positions};
}

void infer_pool(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  takes_largest(context.op());
  out.shape =
      pooled_image_shape(out.shape, {context.op(), out.shape, attr<Shape>(context.op(), "ksize")});
  context.set_output("Out", out);
}

// oneDNN would pass over a NaN, which must reach the loss so that training stops.
[[maybe_unused]] bool suits_onednn(const Window& window, const Tensor& x, bool is_max) {
  return x.size() != 0 && window.always_reaches_the_image() && !(is_max && first_non_finite(x));
}

// What the window sees of one plane in one position. The padding takes no part.
template <typename T>
struct WindowContents {
  FLOTILLA_HOST_DEVICE WindowContents(const Window& window, const T* plane, int64_t at) {
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t cell = window.cell(at, tap);
      if (cell < 0) continue;
      if (count++ == 0 || plane[cell] > plane[largest] || std::isnan(plane[cell])) largest = cell;
      sum += plane[cell];
    }
  }

  int64_t count = 0;
  int64_t largest = -1;  // The first cell that has the largest value.
  T sum = 0;
};

template <typename Device, typename T>
struct PoolKernel : Kernel {
  explicit PoolKernel(const KernelContext& context)
      : op(context.op), x(context.input("X")), out(context.output("Out")) {}

  void run() override {
    const Window window(op, x.shape(), attr<Shape>(op, "ksize"));
    const bool is_max = takes_largest(op);
    const T* from = data<T>(x);
    T* to = overwrite<T>(out, pooled_image_shape(x.shape(), window));
    share_offsets(out, x);
    if constexpr (kHasImagePrimitives<Device, T>) {
      if (suits_onednn(window, x, is_max)) {
        image_primitives::pool(window.geometry(x.shape(), x.shape()[1]), is_max, from, to);
        return;
      }
    }
    Device::for_each(element_count(x.shape(), 0, 2), window.positions(),
                     [=] FLOTILLA_DEVICE(int64_t p, int64_t at) {
                       const T* plane = from + p * window.cells();
                       const WindowContents<T> seen(window, plane, at);
                       T& result = to[p * window.positions() + at];
                       result = seen.count == 0 ? T{0}
                                                : (is_max ? plane[seen.largest]
                                                          : seen.sum / static_cast<T>(seen.count));
                     });
  }

  OpDesc op;
  const Tensor& x;
  Tensor& out;
};

template <typename Device, typename T>
struct PoolGradKernel : Kernel {
  explicit PoolGradKernel(const KernelContext& context)
      : op(context.op),
        x(context.input("X")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  // Windows may overlap, so one thread takes a whole plane.
  void run() override {
    const Window window(op, x.shape(), attr<Shape>(op, "ksize"));
    const bool is_max = takes_largest(op);
    const T* from = data<T>(x);
    const T* d = gradient_data<T>(out_gradient, pooled_image_shape(x.shape(), window));
    T* to = overwrite_like<T>(x_gradient, x);
    if constexpr (kHasImagePrimitives<Device, T>) {
      if (suits_onednn(window, x, is_max)) {
        image_primitives::pool_gradient(window.geometry(x.shape(), x.shape()[1]), is_max, d, from,
                                        to);
        return;
      }
    }
    fill_with_zeros<Device>(to, x.size());
    Device::for_each(element_count(x.shape(), 0, 2), [=] FLOTILLA_DEVICE(int64_t p) {
      for (int64_t at = 0; at < window.positions(); ++at) {
        const WindowContents<T> seen(window, from + p * window.cells(), at);
        for (int64_t tap = 0; tap < window.taps(); ++tap) {
          const int64_t cell = window.cell(at, tap);
          if (cell < 0 || (is_max && cell != seen.largest)) continue;
          to[p * window.cells() + cell] +=
              d[p * window.positions() + at] / static_cast<T>(is_max ? 1 : seen.count);
        }
      }
    });
  }

  OpDesc op;
  const Tensor& x;
  const Tensor& out_gradient;
  Tensor& x_gradient;
};

}  // namespace

void register_pool_op(TargetRegistry& registry) {
  registry.add({.type = "pool2d",
                .infer = infer_pool,
                .gradient = gradient_op({"X"}, {"X"}),
                .kernel = float_kernel<PoolKernel>});
  registry.add({.type = "pool2d_grad", .kernel = float_kernel<PoolGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::pool2d(const Variable& x, const Shape& size, const std::string& pool_type,
                        const WindowOptions& window) {
  Attributes attrs = Window::attributes_of(window);
  attrs.insert({{"ksize", size}, {"pooling_type", pool_type}});
  return append_layer("pool2d", {{"X", {x}}}, attrs);
}
#endif

}  // namespace flotilla
