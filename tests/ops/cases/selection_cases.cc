#include <cmath>

#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

void add_comparison(Cases& cases, const std::string& op,
                    Variable (*layer)(const Variable&, const Variable&), const Numbers& expected) {
  cases.push_back(
      {op,
       {op},
       {{{2, 1}, {}, {0.5, NAN}, false, false}, {{3}, {}, {1, 0.5, 0}, false, false}},
       [=](const Variables& v, DataType dtype) { return layers::cast(layer(v[0], v[1]), dtype); },
       {2, 3},
       [=](const Arrays&, int i) { return expected[std::min(i, 3)]; }});
}

void add_choices(Cases& cases) {
  add_comparison(cases, "equal", layers::equal, {0, 1, 0, 0});
  add_comparison(cases, "not_equal", layers::not_equal, {1, 0, 1, 1});
  add_comparison(cases, "less_than", layers::less_than, {1, 0, 0, 0});
  add_comparison(cases, "less_equal", layers::less_equal, {1, 1, 0, 0});
  add_comparison(cases, "greater_than", layers::greater_than, {0, 0, 1, 0});
  add_comparison(cases, "greater_equal", layers::greater_equal, {0, 1, 1, 0});
  cases.push_back({"logic",
                   {},
                   {{{4}, {}, {0, 0, 2, 1}, true}, {{4}, {}, {0, -1, 0, 1}, true}},
                   [](const Variables& v, DataType dtype) {
                     return layers::cast(
                         layers::stack({layers::logical_and(v[0], v[1]),
                                        layers::logical_or(v[0], v[1]), layers::logical_not(v[0])}),
                         dtype);
                   },
                   {3, 4},
                   [](const Arrays&, int i) { return "000101111100"[i] - '0'; }});
  cases.push_back(
      {"where",
       {"where", "where_grad"},
       {{{2, 3}}, {{3}}, {{2, 1}}},
       [](const Variables& v, DataType) {
         return layers::where(layers::less_than(v[0], v[1]), v[0], v[2]);
       },
       {2, 3},
       [](const Arrays& a, int i) { return a[0][i] < a[1][i % 3] ? a[0][i] : a[2][i / 3]; }});
  cases.back().inputs[1].is_differentiated = false;
  cases.push_back(
      {"prelu",
       {},
       {{{2, 3, 2}}, {{3}}},
       [](const Variables& v, DataType) { return layers::prelu(v[0], v[1]); },
       {2, 3, 2},
       [](const Arrays& a, int i) { return a[0][i] * (a[0][i] < 0 ? a[1][i / 2 % 3] : 1); }});
  cases.push_back({"topk",
                   {"top_k_v2", "top_k_v2_grad"},
                   {{{2, 4}, {}, {1, 4, 2, 3, 9, -1, 8, 7}}},
                   [](const Variables& v, DataType dtype) {
                     const TopK top = layers::topk(v[0], 2);
                     return layers::concat({top.values, layers::cast(top.indices, dtype)}, 1);
                   },
                   {2, 4},
                   [](const Arrays&, int i) { return Numbers{4, 3, 1, 3, 9, 8, 0, 2}[i]; }});
  cases.push_back(
      {"accuracy",
       {},
       {{{3, 3}, {}, {1, 2, 3, 1, 2, 3, 1, 2, 3}, false, false}, {{3, 1}, {}, {0, 1, 2}, true}},
       [](const Variables& v, DataType dtype) {
         return layers::cast(layers::floor(layers::scale(layers::accuracy(v[0], v[1], 2), 100)),
                             dtype);
       },
       {1},
       [](const Arrays&, int) { return 66; }});
}

void add_gathers(Cases& cases) {
  cases.push_back(
      {"gather_columns",
       {"gather", "gather_grad"},
       {{{2, 4}}, {{3}, {}, {3, 0, 3}, true}},
       [](const Variables& v, DataType) { return layers::gather(v[0], v[1], 1); },
       {2, 3},
       [](const Arrays& a, int i) { return a[0][i / 3 * 4 + static_cast<int>(a[1][i % 3])]; }});
  cases.push_back({"lookup_with_padding",
                   {},
                   {{{3, 2}}, {{2, 2}, {}, {0, 2, 1, 0}, true}},
                   [](const Variables& v, DataType) { return layers::lookup(v[0], v[1], -1); },
                   {2, 2, 2},
                   [](const Arrays& a, int i) {
                     return a[1][i / 2] == 2 ? 0 : a[0][static_cast<int>(a[1][i / 2]) * 2 + i % 2];
                   }});
  // The examples have two items, none and one. Each query is the sum of its example's items.
  cases.push_back({"attention_over_sequences",
                   {"sequence_index"},
                   {{{3, 1}, {0, 2, 2, 3}}},
                   [](const Variables& v, DataType) {
                     const auto [items, mask] = layers::sequence_pad(v[0]);
                     const Variable query = layers::reduce_sum(items, {1}, true);
                     return layers::attention(query, items, items, layers::unsqueeze(mask, {1}));
                   },
                   {3, 1, 1},
                   [](const Arrays& a, int i) {
                     const Numbers& x = a[0];
                     const double first_share = 1 / (1 + std::exp((x[0] + x[1]) * (x[1] - x[0])));
                     return Numbers{first_share * x[0] + (1 - first_share) * x[1], 0, x[2]}[i];
                   }});
  cases.push_back({"sequence_mask",
                   {"range"},
                   {{{2}, {}, {1, 3}, true}},
                   [](const Variables& v, DataType dtype) {
                     return layers::cast(layers::sequence_mask(v[0], 3), dtype);
                   },
                   {2, 3},
                   [](const Arrays& a, int i) { return i % 3 < a[0][i / 3] ? 1 : 0; }});
}

void add_repetitions(Cases& cases) {
  cases.push_back({"tile",
                   {"expand_v2", "expand_v2_grad"},
                   {{{2, 1}}},
                   [](const Variables& v, DataType) { return layers::tile(v[0], {2, 3, 2}); },
                   {2, 6, 2},
                   [](const Arrays& a, int i) { return a[0][i / 2 % 2]; }});
  cases.push_back({"a_batch_times_itself",
                   {"shape", "assign"},
                   {{{3, 1}, {0, 3}}},
                   [](const Variables& v, DataType dtype) {
                     const Size rows = layers::size(v[0], 0);
                     const Variable products =
                         layers::matmul(v[0], layers::identity(v[0]), {.transpose_y = true});
                     return layers::unsqueeze(
                         layers::elementwise_add(products, layers::full({rows, rows}, dtype, 2)),
                         {0});
                   },
                   {1, 3, 3},
                   [](const Arrays& a, int i) { return a[0][i / 3] * a[0][i % 3] + 2; }});
  cases.push_back({"a_single_number",
                   {},
                   {{{}}, {{2}}},
                   [](const Variables& v, DataType) {
                     return layers::elementwise_div(layers::exp(layers::transpose(v[0], {})),
                                                    layers::exp(v[1]));
                   },
                   {2},
                   [](const Arrays& a, int i) { return std::exp(a[0][0] - a[1][i]); }});
}

}  // namespace

void add_selection_cases(Cases& cases) {
  add_choices(cases);
  add_gathers(cases);
  add_repetitions(cases);
}

}  // namespace flotilla
