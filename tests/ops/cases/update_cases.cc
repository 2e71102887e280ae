#include <cmath>

#include "flotilla/tests/ops/op_cases.h"

namespace flotilla {
namespace {

UpdateCase momentum_case(bool nesterov) {
  return {nesterov ? "nesterov" : "momentum",
          {"momentum"},
          [=](const auto& rate, auto decay, auto clip) {
            return Momentum({rate, 0.7, nesterov, decay, clip});
          },
          [=](Weight& e, double g, double rate, int) {
            e.first = 0.7 * e.first + g;
            e.w -= nesterov ? rate * g + rate * 0.7 * e.first : rate * e.first;
          }};
}

UpdateCase ftrl_case(const std::string& name, double a) {
  return {name,
          {"ftrl"},
          [=](const auto& rate, auto decay, auto clip) {
            return Ftrl({rate, 0.3, 0.2, -a, decay, clip});
          },
          [=](Weight& e, double g, double rate, int) {
            const double n = e.first + g * g;
            e.second += g - e.w * (std::pow(n, a) - std::pow(e.first, a)) / rate;
            e.w = std::abs(e.second) > 0.3
                      ? (std::copysign(0.3, e.second) - e.second) / (std::pow(n, a) / rate + 0.4)
                      : 0;
            e.first = n;
          }};
}

}  // namespace

std::vector<UpdateCase> update_cases() {
  return {{"sgd",
           {"sgd", "learning_rate", "clip_by_value", "clip_by_norm", "regularize", "check_step",
            "send", "recv", "distributed_lookup_table", "listen_and_serv"},
           [](const auto& rate, auto decay, auto clip) { return SGD({rate, decay, clip}); },
           [](Weight& e, double g, double rate, int) { e.w -= rate * g; }},
          momentum_case(false),
          momentum_case(true),
          {"adagrad",
           {"adagrad", "add_table_state"},
           [](const auto& rate, auto decay, auto clip) {
             return Adagrad({rate, 0.01, 0.5, decay, clip});
           },
           [](Weight& e, double g, double rate, int) {
             e.first += g * g;
             e.w -= rate * g / (std::sqrt(0.5 + e.first) + 0.01);
           }},
          {"adam",
           {"adam"},
           [](const auto& rate, auto decay, auto clip) {
             return Adam({rate, 0.8, 0.9, 0.01, decay, clip});
           },
           [](Weight& e, double g, double rate, int t) {
             if (e.is_in_table) ++t;
             e.first = 0.8 * e.first + 0.2 * g;
             e.second = 0.9 * e.second + 0.1 * g * g;
             e.w -= rate * std::sqrt(1 - std::pow(0.9, t)) / (1 - std::pow(0.8, t)) * e.first /
                    (std::sqrt(e.second) + 0.01);
           }},
          ftrl_case("ftrl", 0.5),
          ftrl_case("ftrl_with_another_power", 0.3)};
}

}  // namespace flotilla
