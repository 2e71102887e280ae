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

// An optimizer, on a dense parameter and on a table, in a lone process and on servers.
struct UpdateCase {
  std::string name;
  std::vector<std::string> ops;
  Optimizer optimizer;
  // The new weight, at step t from 1. The element's two states start at zero.
  std::function<double(double weight, double gradient, double& first, double& second, int t)>
      expected;
};

std::vector<LayerCase> layer_cases();
std::vector<UpdateCase> update_cases();

}  // namespace flotilla
