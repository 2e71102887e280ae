#pragma once

#include <string_view>
#include <vector>

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// What a shape rule uses to check an op's inputs and to say what its outputs will be. It refers to
// the block and the op, which must outlive it. A method throws if an input is not as it requires.
class ShapeContext {
 public:
  ShapeContext(const BlockDesc& block, const OpDesc& op) : block_(block), op_(op) {}

  const OpDesc& op() const { return op_; }

  const VarDesc& var(std::string_view name) const { return var_in(block_, name); }

  // Returns the slot's only variable, of any kind.
  const VarDesc& input(std::string_view slot) const;

  // Returns the slot's only variable, which must be a float32 or float64 tensor.
  const VarDesc& float_input(std::string_view slot) const;

  // Returns the slot's only variable, which must have the same kind and type as `other`.
  const VarDesc& input_typed_as(std::string_view slot, const VarDesc& other) const;

  // Returns the slot's variables. There must be one or more, all of one kind and type.
  std::vector<VarDesc> inputs(std::string_view slot) const;

  // Gives an output the kind, type, shape and lod_level of `model`.
  void set_output(std::string_view slot, const VarDesc& model);
  void set_outputs(std::string_view slot, const std::vector<VarDesc>& models);

  // Says that an output is the very variable of an input, changed in place.
  void set_output_in_place(std::string_view slot, std::string_view input_slot);

  // Returns what the rule has said of this output variable, or null if it has said nothing.
  const VarDesc* inferred(std::string_view name) const;

 private:
  const BlockDesc& block_;
  const OpDesc& op_;
  std::map<std::string, VarDesc, std::less<>> outputs_;
};

// Throws "`var` should be `expected`, but it is ..." unless `holds`.
void expect_var(bool holds, const VarDesc& var, std::string_view expected);

}  // namespace flotilla
