// Ops whose values come from tables, constants or random numbers.
#include <xxhash.h>

#include <cmath>
#include <numbers>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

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

uint64_t forked(uint64_t key, int part) { return mixed(nth_output(key, part) + key); }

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

  cases.push_back(
      {"pooled_lookups_side_by_side",
       {"pool_rows"},
       {{.shape = {4, 1}, .offsets = {0, 3, 3, 4}, .values = first.values, .is_ids = true},
        {.shape = {3, 2}},
        {.shape = {3, 1}, .values = {4, 3, 0}, .is_ids = true}},
       [=](const Variables& v, DataType dtype) {
         return layers::concat(
             {layers::sequence_pool(embed(v[0], dtype), "sum"), v[1], embed(v[2], dtype)}, 1);
       },
       {3, 6},
       [=](const Arrays& a, int i) {
         const int at = i / 6 * 2 + i % 2;
         if (i % 6 >= 2) return i % 6 < 4 ? a[1][at] : row(a, 2, at);
         if (i / 6 == 0) return row(a, 0, at) + row(a, 0, at + 2) + row(a, 0, at + 4);
         return i / 6 == 1 ? 0 : row(a, 0, at + 2);
       }});

  cases.push_back({"embedding_v2",
                   {},
                   {{.shape = {2, 2}, .values = {4, 0, 2, 4}, .is_ids = true}},
                   [](const Variables& v, DataType dtype) {
                     return layers::embedding_v2(v[0], {kTableRows, 2}, {{kTable}, dtype});
                   },
                   {2, 2, 2},
                   [=](const Arrays& a, int i) { return row(a, 0, i); }});
}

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
  cases.push_back({"new_rows",
                   {"create_table"},
                   {{.shape = {2, 1}, .values = {9, 2}, .is_ids = true}},
                   [](const Variables& v, DataType dtype) {
                     return layers::sparse_embedding(v[0], 3,
                                                     {{"w", initializer::uniform(0, 1)}, dtype});
                   },
                   {2, 3},
                   [=](const Arrays& a, int i) {
                     return nth_uniform(forked(key, static_cast<int>(a[0][i / 3])), i % 3);
                   }});

  for (const bool upscale : {false, true}) {
    cases.push_back(
        {upscale ? "dropout_upscaled" : "dropout",
         {"dropout", "increment"},
         {{{4, 5}}},
         [=](const Variables& v, DataType) { return layers::dropout(v[0], 0.25, {upscale}); },
         {4, 5},
         [=](const Arrays& a, int i) {
           const bool dropped =
               nth_uniform(forked(XXH3_64bits("dropout_0.tmp_0", 15), 1), i) < 0.25;
           return dropped ? 0 : a[0][i] / (upscale ? 0.75 : 1);
         }});
  }
}

}  // namespace

void add_source_cases(Cases& cases) {
  add_lookups(cases);
  add_fills(cases);
}

}  // namespace flotilla
