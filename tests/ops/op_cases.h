// The cases that op_harness_test.cc runs. Every registered op must be named by one.
#pragma once

#include "flotilla/tests/support/testing.h"

namespace flotilla {

using Variables = std::vector<Variable>;
using Arrays = std::vector<Numbers>;

struct CaseInput {
  Shape shape;
  std::vector<int64_t> offsets = {};
  Numbers values = {};  // Random by default.
  bool is_ids = false;
  bool is_differentiated = true;
};

// A layer. Its result is compared with `expected` in both float types, and its gradients with
// finite differences. If it uses the table kTable, `expected` gets rows 0 to 4 of that as its last
// array.
struct LayerCase {
  std::string name;
  std::vector<std::string> ops;
  std::vector<CaseInput> inputs;
  std::function<Variable(const Variables&, DataType)> build;
  Shape shape;
  std::function<double(const Arrays&, int element)> expected;
};

inline constexpr const char* kTable = "table";
inline constexpr int kTableRows = 5;
inline constexpr uint64_t kCaseSeed = 7;

// One weight, and what an optimizer remembers about it.
struct Weight {
  double w = 0.5;
  double first = 0;
  double second = 0;
  bool is_in_table = false;
};

// An optimizer. It is tried plain and with a schedule, clipping and regularisers; on a sliced dense
// parameter and on a table; in a lone process and on servers.
struct UpdateCase {
  std::string name;
  std::vector<std::string> ops;
  std::function<Optimizer(const LearningRate&, const Regularizer&, const GradientClip&)> make;
  // Step t counts from 1.
  std::function<void(Weight&, double gradient, double rate, int t)> expected;
};

void add_arithmetic_cases(std::vector<LayerCase>& cases);
void add_loss_cases(std::vector<LayerCase>& cases);
void add_movement_cases(std::vector<LayerCase>& cases);
void add_selection_cases(std::vector<LayerCase>& cases);
void add_window_cases(std::vector<LayerCase>& cases);
void add_source_cases(std::vector<LayerCase>& cases);

inline std::vector<LayerCase> layer_cases() {
  std::vector<LayerCase> cases;
  for (const auto add : {add_arithmetic_cases, add_loss_cases, add_movement_cases,
                         add_selection_cases, add_source_cases, add_window_cases})
    add(cases);
  return cases;
}

std::vector<UpdateCase> update_cases();

}  // namespace flotilla
