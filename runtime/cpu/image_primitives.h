// Float32 convolution and pooling on the CPU, through oneDNN. Images are [images, channels, rows,
// columns], and a filter is [outputs, channels, rows, columns]. Any thread may call these.
#pragma once

#include <array>
#include <cstdint>

namespace flotilla::image_primitives {

// No size may be 0. Each pair is for the rows, and then for the columns.
struct Geometry {
  using Pair = std::array<int64_t, 2>;

  int64_t images;
  int64_t channels;
  int64_t outputs;  // The result's channels.
  Pair cells;
  Pair taps;
  Pair strides;
  Pair dilations;
  Pair padding;  // Before the first cell.
  Pair positions;
};

void convolve(const Geometry& geometry, const float* x, const float* filter, float* out);
void convolution_input_gradient(const Geometry& geometry, const float* out_gradient,
                                const float* filter, float* x_gradient);
void convolution_filter_gradient(const Geometry& geometry, const float* out_gradient,
                                 const float* x, float* filter_gradient);

// These take the largest or else the mean of each window's cells, of which it must have some. The
// padding takes no part. The largest is never a NaN.
void pool(const Geometry& geometry, bool is_max, const float* x, float* out);
void pool_gradient(const Geometry& geometry, bool is_max, const float* out_gradient, const float* x,
                   float* x_gradient);

}  // namespace flotilla::image_primitives
