// The conv2d op. On the CPU, oneDNN convolves float32. Otherwise, and where an image's result must
// not depend on its batch, the op copies what the window reads into a matrix and multiplies that.
#include "flotilla/ops/nn/window.h"
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

Window convolution_window(const OpDesc& op, const Shape& image, const Shape& filter) {
  if (filter.size() != 4 || element_count(filter) < 1 ||
      (image.size() == 4 && !dims_agree(filter[1], image[1])))
    fail_argument("the filter {} is not [outputs, channels, rows, columns] for {}",
                  shape_text(filter), shape_text(image));
  return {op, image, {filter[2], filter[3]}};
}

void infer_convolution(ShapeContext& context) {
  VarDesc out = context.float_input("Input");
  const Shape& filter = context.input_typed_as("Filter", out).shape;
  if (attr<int64_t>(context.op(), "groups", 1) != 1) fail_argument("it has several groups");
  const Window window = convolution_window(context.op(), out.shape, filter);
  out.shape = {out.shape[0], filter[0], window.rows.positions, window.columns.positions};
  context.set_output("Output", out);
}

// What the op and its gradient op share.
template <typename Device, typename T>
struct ConvolutionKernel : Kernel {
  explicit ConvolutionKernel(const KernelContext& context)
      : op(context.op),
        x(context.input("Input")),
        filter(context.input("Filter")),
        precision(context.precision) {}

  // Returns [images, channels * taps, positions]. It is valid until the next call.
  T* unfold(const Window& window) {
    const T* from = data<T>(x);
    const int64_t rows = element_count(x.shape(), 0, 2) * window.taps();
    T* to = overwrite<T>(unfolded, {rows, window.positions()});
    Device::for_each(rows, window.positions(), [=] FLOTILLA_DEVICE(int64_t row, int64_t at) {
      const int64_t cell = window.cell(at, row % window.taps());
      to[row * window.positions() + at] =
          cell < 0 ? T{0} : from[row / window.taps() * window.cells() + cell];
    });
    return to;
  }

  bool suits_onednn(const Window& window) const {
    return precision != Precision::kBatchInvariant && x.size() != 0 &&
           window.always_reaches_the_image();
  }

  image_primitives::Geometry geometry(const Window& window) const {
    return window.geometry(x.shape(), row_count(filter));
  }

  Shape result_shape(const Window& window) const {
    return {row_count(x), row_count(filter), window.rows.positions, window.columns.positions};
  }

  OpDesc op;
  const Tensor& x;
  const Tensor& filter;
  Precision precision;
  Tensor unfolded;
};

template <typename Device, typename T>
struct ConvKernel : ConvolutionKernel<Device, T> {
  explicit ConvKernel(const KernelContext& context)
      : ConvolutionKernel<Device, T>(context), out(context.output("Output")) {}

  void run() override {
    const Window window = convolution_window(this->op, this->x.shape(), this->filter.shape());
    T* to = overwrite<T>(out, this->result_shape(window));
    share_offsets(out, this->x);
    if constexpr (kHasImagePrimitives<Device, T>) {
      if (this->suits_onednn(window)) {
        image_primitives::convolve(this->geometry(window), data<T>(this->x), data<T>(this->filter),
                                   to);
        return;
      }
    }
    const int64_t inputs = element_count(this->filter.shape(), 1);
    Device::products(this->precision, row_count(this->x), row_count(this->filter),
                     window.positions(), inputs, Operand<T>{data<T>(this->filter)},
                     Operand<T>{this->unfold(window), false, inputs * window.positions()}, to);
  }

  Tensor& out;
};

template <typename Device, typename T>
struct ConvGradKernel : ConvolutionKernel<Device, T> {
  explicit ConvGradKernel(const KernelContext& context)
      : ConvolutionKernel<Device, T>(context),
        out_gradient(context.input("Output@GRAD")),
        x_gradient(context.optional_output("Input@GRAD")),
        filter_gradient(context.optional_output("Filter@GRAD")) {}

  void run() override {
    const Window window = convolution_window(this->op, this->x.shape(), this->filter.shape());
    const int64_t images = row_count(this->x);
    const int64_t outputs = row_count(this->filter);
    const int64_t inputs = element_count(this->filter.shape(), 1);
    const int64_t positions = window.positions();
    const Operand<T> d{gradient_data<T>(out_gradient, this->result_shape(window)), false,
                       outputs * positions};
    if constexpr (kHasImagePrimitives<Device, T>) {
      if (this->suits_onednn(window)) {
        run_onednn(this->geometry(window), d.elements);
        return;
      }
    }
    if (filter_gradient != nullptr) {
      T* terms = overwrite<T>(scratch, {images, outputs, inputs});
      Device::products(this->precision, images, outputs, inputs, positions, d,
                       Operand<T>{this->unfold(window), true, inputs * positions}, terms);
      Device::reduce(images, outputs * inputs, 1, overwrite_like<T>(*filter_gradient, this->filter),
                     [=] FLOTILLA_DEVICE(int64_t i, int64_t) { return terms[i]; });
    }
    if (x_gradient == nullptr) return;
    T* columns = overwrite<T>(scratch, {images, inputs, positions});
    Device::products(this->precision, images, inputs, positions, outputs,
                     Operand<T>{data<T>(this->filter), true}, d, columns);
    T* to = overwrite_like<T>(*x_gradient, this->x);
    Device::for_each(element_count(this->x.shape(), 0, 2), window.cells(),
                     [=] FLOTILLA_DEVICE(int64_t plane, int64_t cell) {
                       T sum = 0;
                       for (int64_t tap = 0; tap < window.taps(); ++tap) {
                         const int64_t at = window.position(cell, tap);
                         if (at >= 0)
                           sum += columns[(plane * window.taps() + tap) * positions + at];
                       }
                       to[plane * window.cells() + cell] = sum;
                     });
  }

  void run_onednn(const image_primitives::Geometry& geometry, const float* d) {
    if (filter_gradient != nullptr)
      image_primitives::convolution_filter_gradient(
          geometry, d, data<float>(this->x), overwrite_like<float>(*filter_gradient, this->filter));
    if (x_gradient != nullptr)
      image_primitives::convolution_input_gradient(geometry, d, data<float>(this->filter),
                                                   overwrite_like<float>(*x_gradient, this->x));
  }

  const Tensor& out_gradient;
  Tensor* x_gradient;
  Tensor* filter_gradient;
  Tensor scratch;
};

}  // namespace

void register_conv_op(TargetRegistry& registry) {
  registry.add({.type = "conv2d",
                .infer = infer_convolution,
                .gradient = gradient_op({"Input", "Filter"}, {"Input", "Filter"}, "Output"),
                .kernel = float_kernel<ConvKernel>});
  registry.add({.type = "conv2d_grad", .kernel = float_kernel<ConvGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::conv2d(const Variable& x, const Variable& filter, const WindowOptions& window,
                        const Shape& dilation) {
  Attributes attrs = Window::attributes_of(window);
  attrs["dilations"] = dilation;
  return append_layer("conv2d", {{"Input", {x}}, {"Filter", {filter}}}, attrs, {"Output"}).front();
}
#endif

}  // namespace flotilla
