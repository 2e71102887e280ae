#include <cmath>

#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

void add_picking_pool(Cases& cases, const std::string& type, const Numbers& expected) {
  cases.push_back(
      {"sequence_pool_" + type,
       {},
       {{{4, 2}, {0, 3, 3, 4}, {1, 6, 5, 2, 3, 4, -7, -8}}},
       [=](const Variables& v, DataType) { return layers::sequence_pool(v[0], type, 9); },
       {3, 2},
       [=](const Arrays&, int i) { return expected[i]; }});
}

}  // namespace

void add_movement_cases(Cases& cases) {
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

  add_picking_pool(cases, "max", {5, 6, 9, 9, -7, -8});
  add_picking_pool(cases, "first", {1, 6, 9, 9, -7, -8});
  add_picking_pool(cases, "last", {3, 4, 9, 9, -7, -8});
  cases.push_back(
      {"slice_dropping_an_axis",
       {},
       {{{2, 3, 2}}},
       [](const Variables& v, DataType) { return layers::slice(v[0], {1}, {2}, {3}, {1}); },
       {2, 2},
       [](const Arrays& a, int i) { return a[0][i / 2 * 6 + 4 + i % 2]; }});
  cases.push_back({"split_with_an_unused_part",
                   {"split", "split_grad"},
                   {{{2, 5}}},
                   [](const Variables& v, DataType) {
                     const Variables parts = layers::split(v[0], {2, 1, 2});
                     return layers::elementwise_mul(parts[0], parts[2]);
                   },
                   {2, 2},
                   [](const Arrays& a, int i) {
                     return a[0][i / 2 * 5 + i % 2] * a[0][i / 2 * 5 + 3 + i % 2];
                   }});
  cases.push_back({"transpose",
                   {"transpose2"},
                   {{{2, 3, 4}}},
                   [](const Variables& v, DataType) { return layers::transpose(v[0], {2, 0, 1}); },
                   {4, 2, 3},
                   [](const Arrays& a, int i) { return a[0][i % 6 * 4 + i / 6]; }});
  cases.push_back({"cast_there_and_back",
                   {"cast"},
                   {{{3}, {}, {2.75, -1.5, 0.25}}},
                   [](const Variables& v, DataType dtype) {
                     return layers::elementwise_mul(
                         layers::cast(layers::cast(v[0], kFloat64), dtype),
                         layers::cast(layers::cast(v[0], kInt64), dtype));
                   },
                   {3},
                   [](const Arrays& a, int i) { return a[0][i] * std::trunc(a[0][i]); }});
}

}  // namespace flotilla
