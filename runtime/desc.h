// The plain data that a Program is made of.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "flotilla/runtime/data_type.h"

namespace flotilla {

enum class VarKind {
  kTensor,
  kSparseRows,  // Distinct ids and a row for each: a table's gradient. Its shape is [-1, width].
  kTable,       // A hash table from ids to rows. Its shape is [-1, width].
};

using Attribute = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct VarDesc {
  std::string name = {};
  VarKind kind = VarKind::kTensor;
  DataType dtype = kFloat32;
  Shape shape = {};
  int lod_level = 0;         // 1 if its tensors carry offsets.
  bool persistable = false;  // Whether it lives in the Scope between runs.
  bool is_parameter = false;
  bool stop_gradient = false;
  Attributes attrs = {};  // A parameter's own settings for the optimizer.

  bool operator==(const VarDesc&) const = default;
};

// Maps a slot, such as "X", to the names of its variables.
using Slots = std::map<std::string, std::vector<std::string>, std::less<>>;

enum class OpRole { kForward, kBackward, kOptimize, kLearningRate };

struct OpDesc {
  std::string type = {};
  Slots inputs = {};
  Slots outputs = {};
  Attributes attrs = {};
  OpRole role = OpRole::kForward;

  bool operator==(const OpDesc&) const = default;
};

}  // namespace flotilla
