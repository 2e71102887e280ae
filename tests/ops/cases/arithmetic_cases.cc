#include <cmath>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

void add_unary(Cases& cases, const std::string& op, Variable (*layer)(const Variable&),
               double (*formula)(double)) {
  cases.push_back({op,
                   {op, op + "_grad"},
                   {{{4, 5}}},
                   [=](const Variables& v, DataType) { return layer(v[0]); },
                   {4, 5},
                   [=](const Arrays& a, int i) { return formula(a[0][i]); }});
}

void add_elementwise(Cases& cases, const std::string& op,
                     Variable (*layer)(const Variable&, const Variable&, int),
                     double (*formula)(double, double)) {
  struct Layout {
    const char* name;
    Shape y;
    int axis;
    int (*y_element)(int);
  };
  for (const Layout& layout :
       {Layout{"same", {2, 3, 4}, -1, [](int i) { return i; }},
        Layout{"last", {4}, -1, [](int i) { return i % 4; }},
        Layout{"middle", {3}, 1, [](int i) { return i / 4 % 3; }},
        Layout{"rows", {2, 1, 1}, -1, [](int i) { return i / 12; }},
        Layout{"gap", {2, 1, 4}, -1, [](int i) { return i / 12 * 4 + i % 4; }},
        Layout{"scalar", {1}, -1, [](int) { return 0; }}}) {
    Numbers y = random_numbers(layout.y_element(23) + 1, 3);
    for (double& divisor : y) divisor += std::copysign(0.5, divisor);
    cases.push_back(
        {op + "_" + layout.name,
         {op, op + "_grad"},
         {{{2, 3, 4}}, {layout.y, {}, y}},
         [=](const Variables& v, DataType) { return layer(v[0], v[1], layout.axis); },
         {2, 3, 4},
         [=](const Arrays& a, int i) { return formula(a[0][i], a[1][layout.y_element(i)]); }});
  }
  cases.push_back(
      {op + "_repeating_both",
       {op, op + "_grad"},
       {{{3, 1}}, {{2, 1, 2}, {}, {0.7, -1.2, 1.5, -0.6}}},
       [=](const Variables& v, DataType) { return layer(v[0], v[1], -1); },
       {2, 3, 2},
       [=](const Arrays& a, int i) { return formula(a[0][i / 2 % 3], a[1][i / 6 * 2 + i % 2]); }});
}

double product_element(const Numbers& x, const Numbers& y, int inner, int columns, int i) {
  double sum = 0;
  for (int k = 0; k < inner; ++k) sum += x[i / columns * inner + k] * y[k * columns + i % columns];
  return sum;
}

void add_matmul(Cases& cases, const std::string& op, bool x_batched, bool y_batched, bool tx,
                bool ty) {
  Shape x = tx ? Shape{4, 3} : Shape{3, 4};
  Shape y = ty ? Shape{5, 4} : Shape{4, 5};
  if (x_batched) x.insert(x.begin(), 2);
  if (y_batched) y.insert(y.begin(), 2);
  const double alpha = op == "matmul" ? 0.5 : 1;
  cases.push_back({fmt::format("{}_{:d}{:d}{:d}{:d}", op, x_batched, y_batched, tx, ty),
                   {op, op + "_grad"},
                   {{x}, {y}},
                   [=](const Variables& v, DataType) {
                     if (op == "matmul") return layers::matmul(v[0], v[1], {tx, ty, alpha});
                     return layers::custom(op, {{"X", {v[0]}}, {"Y", {v[1]}}},
                                           {{"trans_x", tx}, {"trans_y", ty}})
                         .front();
                   },
                   x_batched || y_batched ? Shape{2, 3, 5} : Shape{3, 5},
                   [=](const Arrays& a, int i) {
                     const int r = i / 5 % 3;
                     const int c = i % 5;
                     double sum = 0;
                     for (int k = 0; k < 4; ++k) {
                       sum += a[0][(x_batched ? i / 15 * 12 : 0) + (tx ? k * 3 + r : r * 4 + k)] *
                              a[1][(y_batched ? i / 15 * 20 : 0) + (ty ? c * 4 + k : k * 5 + c)];
                     }
                     return alpha * sum;
                   }});
}

// Of [2, 3, 4]. `result_of` gives the result's element that an input element goes to.
void add_reduction(Cases& cases, const std::string& name, const Shape& dims, bool keep,
                   const Shape& shape, int (*result_of)(int)) {
  for (const std::string op : {"reduce_sum", "reduce_mean"}) {
    cases.push_back({fmt::format("{}_{}", op, name),
                     {op, op + "_grad"},
                     {{{2, 3, 4}}},
                     [=](const Variables& v, DataType) {
                       return (op == "reduce_sum" ? layers::reduce_sum : layers::reduce_mean)(
                           v[0], dims, keep);
                     },
                     shape,
                     [=](const Arrays& a, int i) {
                       double sum = 0;
                       int count = 0;
                       for (int k = 0; k < 24; ++k) {
                         if (result_of(k) != i) continue;
                         sum += a[0][k];
                         ++count;
                       }
                       return op == "reduce_sum" ? sum : sum / count;
                     }});
  }
}

void add_normalisers(Cases& cases) {
  cases.push_back({"softmax_in_the_middle",
                   {"softmax", "softmax_grad"},
                   {{{2, 3, 2}}},
                   [](const Variables& v, DataType) { return layers::softmax(v[0], 1); },
                   {2, 3, 2},
                   [](const Arrays& a, int i) {
                     const int first = i / 6 * 6 + i % 2;
                     return std::exp(a[0][i]) / (std::exp(a[0][first]) + std::exp(a[0][first + 2]) +
                                                 std::exp(a[0][first + 4]));
                   }});
  cases.push_back({"layer_norm",
                   {"layer_norm", "layer_norm_grad"},
                   {{{3, 2, 2}}},
                   [](const Variables& v, DataType) {
                     return layers::layer_norm(
                         v[0], {.epsilon = 0.1,
                                .param_attr = {.initializer = initializer::constant(2)},
                                .bias_attr = {.initializer = initializer::constant(3)}});
                   },
                   {3, 2, 2},
                   [](const Arrays& a, int i) {
                     double mean = 0;
                     double square = 0;
                     for (int k = i / 4 * 4; k < i / 4 * 4 + 4; ++k) {
                       mean += a[0][k] / 4;
                       square += a[0][k] * a[0][k] / 4;
                     }
                     return 2 * (a[0][i] - mean) / std::sqrt(square - mean * mean + 0.1) + 3;
                   }});
}

}  // namespace

void add_arithmetic_cases(Cases& cases) {
  add_unary(cases, "relu", layers::relu, [](double x) { return x > 0 ? x : 0; });
  add_unary(cases, "sigmoid", layers::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
  add_unary(cases, "tanh", layers::tanh, [](double x) { return 1 - 2 / (std::exp(2 * x) + 1); });
  add_unary(cases, "square", layers::square, [](double x) { return x * x; });
  add_unary(
      cases, "scale", [](const Variable& x) { return layers::scale(x, -2.5, 0.25); },
      [](double x) { return 0.25 - 2.5 * x; });
  add_elementwise(cases, "elementwise_add", layers::elementwise_add,
                  [](double x, double y) { return x + y; });
  add_elementwise(cases, "elementwise_sub", layers::elementwise_sub,
                  [](double x, double y) { return x - y; });
  add_elementwise(cases, "elementwise_mul", layers::elementwise_mul,
                  [](double x, double y) { return x * y; });
  add_elementwise(cases, "elementwise_div", layers::elementwise_div,
                  [](double x, double y) { return x / y; });
  add_elementwise(cases, "elementwise_max", layers::elementwise_max,
                  [](double x, double y) { return std::fmax(x, y); });
  add_elementwise(cases, "elementwise_min", layers::elementwise_min,
                  [](double x, double y) { return std::fmin(x, y); });
  add_elementwise(
      cases, "elementwise_pow",
      [](const Variable& x, const Variable& y, int axis) {
        return layers::elementwise_pow(layers::scale(x, 0.5, 1.25), y, axis);
      },
      [](double x, double y) { return std::exp(y * std::log(x / 2 + 1.25)); });
  add_unary(cases, "abs", layers::abs, [](double x) { return x < 0 ? -x : x; });
  add_unary(cases, "floor", layers::floor, [](double x) { return x < 0 ? -1.0 : 0.0; });
  add_unary(cases, "softplus", layers::softplus,
            [](double x) { return std::log(1 + std::exp(x)); });
  add_unary(cases, "gelu", layers::gelu,
            [](double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; });
  add_unary(
      cases, "leaky_relu", [](const Variable& x) { return layers::leaky_relu(x, 0.25); },
      [](double x) { return std::fmax(x, x / 4); });
  add_unary(
      cases, "reciprocal",
      [](const Variable& x) { return layers::reciprocal(layers::scale(x, 1, 2)); },
      [](double x) { return 1 / (x + 2); });
  add_unary(
      cases, "log1p", [](const Variable& x) { return layers::log1p(layers::scale(x, 0.5)); },
      [](double x) { return std::log(1 + x / 2); });
  cases.push_back({"sum_with_a_repeated_term",
                   {"sum"},
                   {{{2, 3}}, {{2, 3}}},
                   [](const Variables& v, DataType) { return layers::sum({v[0], v[1], v[0]}); },
                   {2, 3},
                   [](const Arrays& a, int i) { return 2 * a[0][i] + a[1][i]; }});
  cases.push_back(
      {"mean",
       {"mean", "mean_grad"},
       {{{2, 2}}},
       [](const Variables& v, DataType) { return layers::mean(v[0]); },
       {1},
       [](const Arrays& a, int) { return (a[0][0] + a[0][1] + a[0][2] + a[0][3]) / 4; }});
  cases.push_back({"mul",
                   {"mul", "mul_grad"},
                   {{{3, 2, 2}}, {{4, 5}}},
                   [](const Variables& v, DataType) { return layers::mul(v[0], v[1]); },
                   {3, 5},
                   [](const Arrays& a, int i) { return product_element(a[0], a[1], 4, 5, i); }});
  cases.push_back({"mul_to_one_column",
                   {"mul", "mul_grad"},
                   {{{2, 3, 4}}, {{4, 1}}},
                   [](const Variables& v, DataType) { return layers::mul(v[0], v[1], 2); },
                   {2, 3, 1},
                   [](const Arrays& a, int i) { return product_element(a[0], a[1], 4, 1, i); }});
  cases.push_back({"fused_fc",
                   {"fc"},
                   {{{3, 4}}, {{4, 5}}, {{5}}},
                   [](const Variables& v, DataType) {
                     return layers::relu(layers::elementwise_add(layers::mul(v[0], v[1]), v[2]));
                   },
                   {3, 5},
                   [](const Arrays& a, int i) {
                     return std::max(0.0, product_element(a[0], a[1], 4, 5, i) + a[2][i % 5]);
                   }});

  add_unary(cases, "exp", layers::exp, [](double x) { return std::pow(M_E, x); });
  add_unary(
      cases, "log", [](const Variable& x) { return layers::log(layers::scale(x, 1, 2)); },
      [](double x) { return std::log1p(x + 1); });
  add_unary(
      cases, "sqrt", [](const Variable& x) { return layers::sqrt(layers::scale(x, 1, 2)); },
      [](double x) { return std::pow(x + 2, 0.5); });
  add_unary(
      cases, "clip", [](const Variable& x) { return layers::clip(x, -0.25, 0.5); },
      [](double x) { return std::fmin(std::fmax(x, -0.25), 0.5); });
  for (int bits = 0; bits < 16; ++bits)
    add_matmul(cases, "matmul", (bits & 8) != 0, (bits & 4) != 0, (bits & 2) != 0, (bits & 1) != 0);
  add_matmul(cases, "matmul_v2", true, true, true, true);
  add_reduction(cases, "all", {}, false, {1}, [](int) { return 0; });
  add_reduction(cases, "middle", {1}, true, {2, 1, 4}, [](int k) { return k / 12 * 4 + k % 4; });
  add_reduction(cases, "ends", {-1, 0}, false, {3}, [](int k) { return k / 4 % 3; });
  add_normalisers(cases);
}

}  // namespace flotilla
