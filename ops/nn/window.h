// The window that a convolution or a pooling slides over images of [batch, channels, rows,
// columns].
#pragma once

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/host_device.h"
#include "flotilla/runtime/cpu/image_primitives.h"
#include "flotilla/runtime/program/op_desc.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// The window's movement along the rows or along the columns.
struct WindowAxis {
  // Returns the cell that tap `tap` of the window reads in its position `at`, or -1 in the padding.
  FLOTILLA_HOST_DEVICE int64_t cell(int64_t at, int64_t tap) const {
    const int64_t found = at * stride + tap * dilation - padding;
    return found >= 0 && found < cells ? found : -1;
  }

  // Returns the position in which this tap reads this cell, or -1 if there is none.
  FLOTILLA_HOST_DEVICE int64_t position(int64_t read, int64_t tap) const {
    const int64_t travelled = read + padding - tap * dilation;
    return travelled >= 0 && travelled % stride == 0 && travelled / stride < positions
               ? travelled / stride
               : -1;
  }

  bool always_reaches_the_image() const {
    return padding <= (taps - 1) * dilation && (positions - 1) * stride - padding < cells;
  }

  int64_t cells;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t padding;  // Before the first cell.
  int64_t positions;
};

// Whether oneDNN has primitives for this device and type.
template <typename Device, typename T>
inline constexpr bool kHasImagePrimitives = Device::kIsHost && std::is_same_v<T, float>;

// An immutable value without pointers, so a kernel can copy it to a device.
struct Window {
  // Takes the op's attributes. Throws unless they are valid, and the window fits in the image.
  Window(const OpDesc& op, const Shape& image, const Shape& taps)
      : rows(axis_of(op, image, taps, 0)), columns(axis_of(op, image, taps, 1)) {}

  static Attributes attributes_of(const WindowOptions& options) {
    return {{"strides", options.stride},
            {"paddings", options.padding},
            {"padding_algorithm", std::string(options.same_padding ? "SAME" : "EXPLICIT")}};
  }

  FLOTILLA_HOST_DEVICE int64_t cells() const { return rows.cells * columns.cells; }
  FLOTILLA_HOST_DEVICE int64_t taps() const { return rows.taps * columns.taps; }
  FLOTILLA_HOST_DEVICE int64_t positions() const { return rows.positions * columns.positions; }

  // These are WindowAxis's, with cells, taps and positions each numbered row by row.
  FLOTILLA_HOST_DEVICE int64_t cell(int64_t at, int64_t tap) const {
    const int64_t row = rows.cell(at / columns.positions, tap / columns.taps);
    const int64_t column = columns.cell(at % columns.positions, tap % columns.taps);
    return row < 0 || column < 0 ? -1 : row * columns.cells + column;
  }
  FLOTILLA_HOST_DEVICE int64_t position(int64_t read, int64_t tap) const {
    const int64_t row = rows.position(read / columns.cells, tap / columns.taps);
    const int64_t column = columns.position(read % columns.cells, tap % columns.taps);
    return row < 0 || column < 0 ? -1 : row * columns.positions + column;
  }

  // Describes the window's work on images of this shape, whose result has `outputs` channels.
  image_primitives::Geometry geometry(const Shape& image, int64_t outputs) const {
    return {.images = image[0],
            .channels = image[1],
            .outputs = outputs,
            .cells = {rows.cells, columns.cells},
            .taps = {rows.taps, columns.taps},
            .strides = {rows.stride, columns.stride},
            .dilations = {rows.dilation, columns.dilation},
            .padding = {rows.padding, columns.padding},
            .positions = {rows.positions, columns.positions}};
  }

  // Returns whether no position lies wholly in the padding.
  bool always_reaches_the_image() const {
    return rows.always_reaches_the_image() && columns.always_reaches_the_image();
  }

  WindowAxis rows;
  WindowAxis columns;

 private:
  static WindowAxis axis_of(const OpDesc& op, const Shape& image, const Shape& taps, size_t axis) {
    constexpr int64_t kLargest = 1 << 20;
    const auto pick = [&](const Shape& list, int64_t least, size_t side = 0) {
      const int64_t value = list.size() == 2
                                ? list[axis]
                                : (list.size() == 4 && least == 0 ? list[2 * axis + side] : -1);
      if (value < least || value > kLargest)
        fail_argument("a window cannot have the sizes {}", shape_text(list));
      return value;
    };
    if (image.size() != 4)
      fail_argument("{} is not [batch, channels, rows, columns]", shape_text(image));
    const Shape paddings = attr<Shape>(op, "paddings");
    WindowAxis own{image[2 + axis],
                   pick(taps, 1),
                   pick(attr<Shape>(op, "strides"), 1),
                   pick(attr<Shape>(op, "dilations", {1, 1}), 1),
                   pick(paddings, 0),
                   kUnknownDim};
    if (own.cells == kUnknownDim) return own;
    const int64_t reach = (own.taps - 1) * own.dilation + 1;
    int64_t all_padding = own.padding + pick(paddings, 0, 1);
    const auto algorithm = attr<std::string>(op, "padding_algorithm", "EXPLICIT");
    if (algorithm != "EXPLICIT") {
      const int64_t last_start = (own.cells - 1) / own.stride * own.stride;
      all_padding = algorithm == "SAME" ? std::max<int64_t>(last_start + reach - own.cells, 0) : 0;
      own.padding = all_padding / 2;
    }
    if (own.cells + all_padding < reach)
      fail_argument("a window of {} does not fit in {}", shape_text(taps), shape_text(image));
    own.positions = (own.cells + all_padding - reach) / own.stride + 1;
    return own;
  }
};

}  // namespace flotilla
