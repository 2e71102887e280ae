#include "flotilla/tests/ops/op_cases.h"

#include <cmath>
#include <numbers>

#include "flotilla/runtime/hash.h"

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
  for (const Layout& layout : {Layout{"same", {2, 3, 4}, -1, [](int i) { return i; }},
                               Layout{"last", {4}, -1, [](int i) { return i % 4; }},
                               Layout{"middle", {3}, 1, [](int i) { return i / 4 % 3; }},
                               Layout{"rows", {2, 1, 1}, -1, [](int i) { return i / 12; }},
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
}

double product_element(const Numbers& x, const Numbers& y, int inner, int columns, int i) {
  double sum = 0;
  for (int k = 0; k < inner; ++k) sum += x[i / columns * inner + k] * y[k * columns + i % columns];
  return sum;
}

void add_arithmetic(Cases& cases) {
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
}

void add_losses(Cases& cases) {
  cases.push_back({"logistic_loss",
                   {"sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits_grad"},
                   {{{5, 1}, {}, {-8, -0.5, 0, 2, 9}},
                    {.shape = {5, 1}, .values = {1, 0, 1, 0.25, 0}, .is_differentiated = false}},
                   [](const Variables& v, DataType) {
                     return layers::sigmoid_cross_entropy_with_logits(v[0], v[1]);
                   },
                   {5, 1},
                   [](const Arrays& a, int i) {
                     const double p = 1 / (1 + std::exp(-a[0][i]));
                     return -a[1][i] * std::log(p) - (1 - a[1][i]) * std::log(1 - p);
                   }});
  cases.push_back(
      {"square_error_cost",
       {},
       {{{3, 2}}, {{3, 2}}},
       [](const Variables& v, DataType) { return layers::square_error_cost(v[0], v[1]); },
       {3, 2},
       [](const Arrays& a, int i) { return std::pow(a[0][i] - a[1][i], 2); }});
}

void add_movement(Cases& cases) {
  cases.push_back(
      {"concat_columns",
       {"concat", "concat_grad"},
       {{{2, 1}}, {{2, 3}}},
       [](const Variables& v, DataType) { return layers::concat(v, -1); },
       {2, 4},
       [](const Arrays& a, int i) { return i % 4 == 0 ? a[0][i / 4] : a[1][i - i / 4 - 1]; }});
  cases.push_back({"concat_rows",
                   {"concat", "concat_grad"},
                   {{{1, 3}}, {{2, 3}}},
                   [](const Variables& v, DataType) { return layers::concat(v, 0); },
                   {3, 3},
                   [](const Arrays& a, int i) { return i < 3 ? a[0][i] : a[1][i - 3]; }});
  cases.push_back({"reshape",
                   {"reshape2", "reshape2_grad"},
                   {{{2, 6}}},
                   [](const Variables& v, DataType) { return layers::reshape(v[0], {0, -1, 2}); },
                   {2, 3, 2},
                   [](const Arrays& a, int i) { return a[0][i]; }});
  cases.push_back(
      {"slice",
       {"slice", "slice_grad"},
       {{{3, 4}}},
       [](const Variables& v, DataType) { return layers::slice(v[0], {0, 1}, {1, -3}, {9, 3}); },
       {2, 2},
       [](const Arrays& a, int i) { return a[0][(1 + i / 2) * 4 + 1 + i % 2]; }});
  for (const auto& pool : {std::pair{"sum", 0.0}, {"sqrt", 0.5}, {"average", 1.0}}) {
    const std::vector<int64_t> offsets = {0, 3, 3, 4};
    cases.push_back(
        {std::string("sequence_pool_") + pool.first,
         {"sequence_pool", "sequence_pool_grad"},
         {{{4, 2}, offsets}},
         [=](const Variables& v, DataType) { return layers::sequence_pool(v[0], pool.first); },
         {3, 2},
         [=](const Arrays& a, int i) {
           const int64_t first = offsets[i / 2];
           const int64_t end = offsets[i / 2 + 1];
           double sum = 0;
           for (int64_t r = first; r < end; ++r) {
             sum += a[0][r * 2 + i % 2] / std::pow(end - first, pool.second);
           }
           return sum;
         }});
  }
}

void add_lookups(Cases& cases) {
  const CaseInput first{.shape = {4, 1}, .values = {3, 0, 3, 1}, .is_ids = true};
  const CaseInput second{.shape = {4, 1}, .values = {1, 1, 4, 3}, .is_ids = true};
  const auto row = [](const Arrays& a, int slot, int i) {
    return a.back()[static_cast<int>(a[slot][i / 2]) * 2 + i % 2];
  };
  const auto embed = [](const Variable& ids, DataType dtype, std::optional<int64_t> padding = {}) {
    return layers::sparse_embedding(ids, 2, {{kTable}, dtype, padding});
  };
  cases.push_back(
      {"two_lookups_of_one_table",
       {"lookup_table", "lookup_table_grad", "unique_ids", "gather_rows", "scatter_rows"},
       {first, second},
       [=](const Variables& v, DataType dtype) {
         return layers::elementwise_mul(embed(v[0], dtype), embed(v[1], dtype));
       },
       {4, 2},
       [=](const Arrays& a, int i) { return row(a, 0, i) * row(a, 1, i); }});
  cases.push_back({"lookups_with_and_without_padding",
                   {"sum"},
                   {first, second},
                   [=](const Variables& v, DataType dtype) {
                     return layers::elementwise_sub(embed(v[0], dtype, 3), embed(v[1], dtype));
                   },
                   {4, 2},
                   [=](const Arrays& a, int i) {
                     return (a[0][i / 2] == 3 ? 0 : row(a, 0, i)) - row(a, 1, i);
                   }});
}

// SplitMix64 as it is published: a state that advances.
uint64_t mixed(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

uint64_t nth_output(uint64_t state, int n) {
  for (int i = 0; i <= n; ++i) state += 0x9e3779b97f4a7c15;
  return mixed(state);
}

double nth_uniform(uint64_t state, int n) { return std::ldexp(nth_output(state, n) >> 11, -53); }

void add_fills(Cases& cases) {
  const uint64_t key = XXH3_64bits_withSeed("w", 1, kCaseSeed);
  const auto parameter = [](const Initializer& start) {
    return [=](const Variables&, DataType dtype) {
      return layers::create_parameter({2, 4}, dtype, {"w", start});
    };
  };
  cases.push_back(
      {"fill_constant",
       {"fill_constant", "fetch"},
       {},
       [](const Variables&, DataType dtype) { return layers::fill_constant({2, 3}, dtype, 1.5); },
       {2, 3},
       [](const Arrays&, int) { return 1.5; }});
  cases.push_back({"feed",
                   {"feed"},
                   {{{2, 3}}},
                   [](const Variables& v, DataType) { return v[0]; },
                   {2, 3},
                   [](const Arrays& a, int i) { return a[0][i]; }});
  cases.push_back({"assign_value",
                   {"assign_value"},
                   {},
                   [](const Variables&, DataType dtype) {
                     return layers::create_parameter(
                         {3}, dtype, {"w", initializer::values(tensor_of(dtype, {3}, {1, 2, 3}))});
                   },
                   {3},
                   [](const Arrays&, int i) { return i + 1; }});
  cases.push_back({"uniform",
                   {"uniform_random"},
                   {},
                   parameter(initializer::uniform(2, 5)),
                   {2, 4},
                   [=](const Arrays&, int i) { return 2 + 3 * nth_uniform(key, i); }});
  cases.push_back(
      {"xavier", {"uniform_random"}, {}, parameter({}), {2, 4}, [=](const Arrays&, int i) {
         return 2 * nth_uniform(key, i) - 1;
       }});
  cases.push_back({"normal",
                   {"gaussian_random"},
                   {},
                   parameter(initializer::normal(1, 2)),
                   {2, 4},
                   [=](const Arrays&, int i) {
                     return 1 + 2 * std::sqrt(-2 * std::log1p(-nth_uniform(key, 2 * i))) *
                                    std::cos(2 * std::numbers::pi * nth_uniform(key, 2 * i + 1));
                   }});
  cases.push_back(
      {"new_rows",
       {"create_table"},
       {{.shape = {2, 1}, .values = {9, 2}, .is_ids = true}},
       [](const Variables& v, DataType dtype) {
         return layers::sparse_embedding(v[0], 3, {{"w", initializer::uniform(0, 1)}, dtype});
       },
       {2, 3},
       [=](const Arrays& a, int i) {
         return nth_uniform(mixed(nth_output(key, static_cast<int>(a[0][i / 3])) + key), i % 3);
       }});
}

}  // namespace

std::vector<LayerCase> layer_cases() {
  Cases cases;
  for (const auto add : {add_arithmetic, add_losses, add_movement, add_lookups, add_fills})
    add(cases);
  return cases;
}

std::vector<UpdateCase> update_cases() {
  return {{"sgd",
           {"sgd", "send", "recv", "distributed_lookup_table", "listen_and_serv"},
           SGD({.learning_rate = 0.1}),
           [](double w, double g, double&, double&, int) { return w - 0.1 * g; }},
          {"adagrad",
           {"adagrad", "add_table_state"},
           Adagrad({.learning_rate = 0.1, .epsilon = 0.01, .initial_accumulator_value = 0.5}),
           [](double w, double g, double& squares, double&, int) {
             squares += g * g;
             return w - 0.1 * g / (std::sqrt(0.5 + squares) + 0.01);
           }},
          {"adam",
           {"adam"},
           Adam({.learning_rate = 0.1, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 0.01}),
           [](double w, double g, double& m, double& v, int t) {
             m = 0.8 * m + 0.2 * g;
             v = 0.9 * v + 0.1 * g * g;
             return w - 0.1 * std::sqrt(1 - std::pow(0.9, t)) / (1 - std::pow(0.8, t)) * m /
                            (std::sqrt(v) + 0.01);
           }}};
}

}  // namespace flotilla
