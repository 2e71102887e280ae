#include <cmath>

#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

using Cases = std::vector<LayerCase>;

void add_cross_entropy(Cases& cases, bool from_logits, bool soft) {
  const std::string op = from_logits ? "softmax_with_cross_entropy" : "cross_entropy";
  const CaseInput label = soft ? CaseInput{.shape = {3, 3},
                                           .values = {0, 1, 0, 0.5, 0.25, 0.25, 0.1, 0.2, 0.3},
                                           .is_differentiated = false}
                               : CaseInput{.shape = {3, 1}, .values = {2, -100, 0}, .is_ids = true};
  cases.push_back(
      {op + (soft ? "_soft" : "_hard"),
       {op, op + "_grad"},
       {{{3, 3}, {}, {0.2, 0.3, 0.5, 0.6, 0.3, 0.1, 0.25, 0.7, 0.05}}, label},
       [=](const Variables& v, DataType) {
         return (from_logits ? layers::softmax_with_cross_entropy : layers::cross_entropy)(
             v[0], v[1], {.soft_label = soft});
       },
       {3, 1},
       [=](const Arrays& a, int i) {
         double total = 0;
         for (int k = 0; k < 3; ++k) total += std::exp(a[0][3 * i + k]);
         double loss = 0;
         for (int k = 0; k < 3; ++k) {
           const double p = from_logits ? std::exp(a[0][3 * i + k]) / total : a[0][3 * i + k];
           loss -= (soft ? a[1][3 * i + k] : static_cast<double>(a[1][i] == k)) * std::log(p);
         }
         return loss;
       }});
}

}  // namespace

void add_loss_cases(Cases& cases) {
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

  cases.push_back(
      {"logistic_loss_of_some",
       {},
       {{{3, 1}}, {.shape = {3, 1}, .values = {1, -1, 1}, .is_differentiated = false}},
       [](const Variables& v, DataType) {
         return layers::sigmoid_cross_entropy_with_logits(v[0], v[1],
                                                          {.ignore_index = -1, .normalize = true});
       },
       {3, 1},
       [](const Arrays& a, int i) { return i == 1 ? 0 : std::log(1 + std::exp(-a[0][i])) / 2; }});
  cases.push_back(
      {"log_loss",
       {"log_loss", "log_loss_grad"},
       {{{2, 1}, {}, {0.2, 0.7}}, {.shape = {2, 1}, .values = {1, 0}, .is_differentiated = false}},
       [](const Variables& v, DataType) { return layers::log_loss(v[0], v[1], 0.1); },
       {2, 1},
       [](const Arrays&, int i) { return -std::log(i == 0 ? 0.3 : 0.4); }});
  cases.push_back(
      {"binary_cross_entropy",
       {"bce_loss", "bce_loss_grad"},
       {{{2, 1}, {}, {0.2, 0.7}}, {.shape = {2, 1}, .values = {1, 0}, .is_differentiated = false}},
       [](const Variables& v, DataType) { return layers::binary_cross_entropy(v[0], v[1]); },
       {2, 1},
       [](const Arrays&, int i) { return -std::log(i == 0 ? 0.2 : 0.3); }});
  for (const bool from_logits : {false, true}) {
    for (const bool soft : {false, true}) add_cross_entropy(cases, from_logits, soft);
  }
}

}  // namespace flotilla
