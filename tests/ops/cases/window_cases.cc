#include <cmath>
#include <numeric>

#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

// Returns a cell of a plane of 4 by 5, or nothing outside it.
std::optional<double> image_cell(const Numbers& images, int plane, int row, int column) {
  if (row < 0 || row >= 4 || column < 0 || column >= 5) return std::nullopt;
  return images[plane * 20 + row * 5 + column];
}

// Of images [2, 2, 4, 5] and a filter [3, 2, 2, 2]. The window starts this far above and to the
// left.
void add_convolution(Cases& cases, const std::string& name, const WindowOptions& window,
                     int dilation, int above, int left, int rows, int columns) {
  cases.push_back({name,
                   {"conv2d", "conv2d_grad"},
                   {{{2, 2, 4, 5}}, {{3, 2, 2, 2}}},
                   [=](const Variables& v, DataType) {
                     return layers::conv2d(v[0], v[1], window, {1, dilation});
                   },
                   {2, 3, rows, columns},
                   [=](const Arrays& a, int i) {
                     const int plane = i / (rows * columns);
                     const auto top =
                         static_cast<int>(i / columns % rows * window.stride[0] - above);
                     const auto first = static_cast<int>(i % columns * window.stride[1] - left);
                     double sum = 0;
                     for (int tap = 0; tap < 8; ++tap) {
                       sum += a[1][plane % 3 * 8 + tap] * image_cell(a[0], plane / 3 * 2 + tap / 4,
                                                                     top + tap / 2 % 2,
                                                                     first + tap % 2 * dilation)
                                                              .value_or(0);
                     }
                     return sum;
                   }});
}

void add_pooling(Cases& cases, const std::string& type) {
  cases.push_back({"pool2d_" + type,
                   {"pool2d", "pool2d_grad"},
                   {{{1, 2, 4, 5}}},
                   [=](const Variables& v, DataType) {
                     return layers::pool2d(v[0], {2, 3}, type, {{2, 2}, {0, 1}});
                   },
                   {1, 2, 2, 3},
                   [=](const Arrays& a, int i) {
                     Numbers seen;
                     for (int tap = 0; tap < 6; ++tap) {
                       if (const auto cell = image_cell(a[0], i / 6, i / 3 % 2 * 2 + tap / 3,
                                                        i % 3 * 2 - 1 + tap % 3))
                         seen.push_back(*cell);
                     }
                     return type == "max" ? std::ranges::max(seen)
                                          : std::reduce(seen.begin(), seen.end()) /
                                                static_cast<double>(seen.size());
                   }});
}

// The layer makes its own scale and shift, so the op is appended by hand to check their gradients.
void add_batch_norm(Cases& cases, bool uses_averages) {
  cases.push_back(
      {uses_averages ? "batch_norm_by_averages" : "batch_norm",
       {"batch_norm", "batch_norm_grad"},
       {{{3, 2, 2}}, {{2}}, {{2}}},
       [=](const Variables& v, DataType dtype) {
         const std::string mean = layers::create_global_var({2}, 0.25, dtype).name();
         const std::string variance = layers::create_global_var({2}, 2, dtype).name();
         v[0].block().append_op({"batch_norm",
                                 {{"X", {v[0].name()}},
                                  {"Scale", {v[1].name()}},
                                  {"Bias", {v[2].name()}},
                                  {"Mean", {mean}},
                                  {"Variance", {variance}}},
                                 {{"Y", {"y"}}, {"MeanOut", {mean}}, {"VarianceOut", {variance}}},
                                 {{"epsilon", 0.1}, {"use_global_stats", uses_averages}}});
         return v[0].block().var("y");
       },
       {3, 2, 2},
       [=](const Arrays& a, int i) {
         const int channel = i / 2 % 2;
         double mean = 0;
         double square = 0;
         for (int k = 0; k < 6; ++k) {
           const double x = a[0][k / 2 * 4 + channel * 2 + k % 2];
           mean += x / 6;
           square += x * x / 6;
         }
         const double standard = uses_averages
                                     ? (a[0][i] - 0.25) / std::sqrt(2.1)
                                     : (a[0][i] - mean) / std::sqrt(square - mean * mean + 0.1);
         return standard * a[1][channel] + a[2][channel];
       }});
}

}  // namespace

void add_window_cases(Cases& cases) {
  add_convolution(cases, "conv2d_keeping_the_size", {.same_padding = true}, 1, 0, 0, 4, 5);
  add_convolution(cases, "conv2d_with_strides", {{2, 3}, {1, 0, 2, 1}}, 2, 1, 2, 2, 2);
  add_pooling(cases, "max");
  add_pooling(cases, "avg");
  add_batch_norm(cases, false);
  add_batch_norm(cases, true);
}

}  // namespace flotilla
