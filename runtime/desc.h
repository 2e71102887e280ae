// The plain data that a Program is made of.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "flotilla/runtime/data_type.h"

namespace flotilla {

// What a variable holds.
enum class VarKind {
  kTensor,      // A dense tensor.
  kSparseRows,  // Distinct ids and a row for each: a table's gradient. Its shape is [-1, width].
  kTable,       // A hash table from ids to rows. Its shape is [-1, width].
};

// A setting of an op or of a parameter.
using Attribute = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// The declaration of a variable. Its value lives in a Scope or in an executor.
struct VarDesc {
  std::string name = {};
  VarKind kind = VarKind::kTensor;
  DataType dtype = kFloat32;
  Shape shape = {};
  int lod_level = 0;           // It is 1 if the variable's tensors carry offsets, and otherwise 0.
  bool persistable = false;    // Whether the value stays in the Scope between runs.
  bool is_parameter = false;   // Whether it is one of the model's weights.
  bool stop_gradient = false;  // Whether `backward` treats it as a constant.
  Attributes attrs = {};       // A parameter's own settings for the optimizer.

  bool operator==(const VarDesc&) const = default;
};

// Maps a slot, such as "X", to the names of its variables.
using Slots = std::map<std::string, std::vector<std::string>, std::less<>>;

// The part of a training step that an op belongs to.
enum class OpRole { kForward, kBackward, kOptimize, kLearningRate };

// One use of an op in a program: its registered type, the variables that it reads and writes, and
// its settings.
struct OpDesc {
  std::string type = {};
  Slots inputs = {};
  Slots outputs = {};
  Attributes attrs = {};
  OpRole role = OpRole::kForward;

  bool operator==(const OpDesc&) const = default;
};

}  // namespace flotilla
