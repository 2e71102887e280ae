#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/desc.h"

namespace flotilla {

class Block;
class Variable;

// Blocks of variables and ops. A Program is a handle: copies refer to the same program, and
// `clone` makes another. Several threads may run a program that none is editing.
class Program {
 public:
  // A program with one empty block.
  Program();

  Block global_block() const;
  Block block(int index) const;
  int num_blocks() const;
  Block create_block();

  // A deep copy with the same names, so that both use the same parameters in one Scope. With
  // `for_test` it keeps only the forward ops, and ids that a table has not seen read as zeros.
  Program clone(bool for_test = false) const;

  // Sorted by name.
  std::vector<Variable> all_parameters() const;

  // Keys the random ops of this program. Initial values follow the startup program's seed.
  uint64_t random_seed() const;
  void set_random_seed(uint64_t seed);

  // "fc_0", "fc_1", ... for the prefix "fc".
  std::string unique_name(const std::string& prefix);

  std::string to_string() const;
  std::string serialize() const;
  static Program parse(std::string_view bytes);

  bool operator==(const Program&) const = default;

 private:
  friend struct ProgramAccess;
  struct State;

  std::shared_ptr<State> state_;
};

// A list of ops and the variables they use. Blocks share persistable variables, by name, through
// the Scope. A Block is a handle that keeps its program alive.
class Block {
 public:
  Program program() const { return program_; }
  int index() const { return index_; }

  bool has_var(std::string_view name) const;
  Variable var(std::string_view name) const;
  std::vector<Variable> vars() const;
  Variable create_var(VarDesc desc);

  std::vector<OpDesc> ops() const;

  // Checks the op's inputs and declares its outputs. Only a persistable variable may be written
  // by more than one op. If this throws, the block is as it was.
  void append_op(OpDesc op);

 private:
  friend class Program;
  Block(Program program, int index) : program_(std::move(program)), index_(index) {}

  Program program_;
  int index_;
};

// A handle to one variable of a block. It keeps its program alive.
class Variable {
 public:
  const std::string& name() const { return name_; }
  Block block() const { return block_; }
  Program program() const { return block_.program(); }

  VarDesc desc() const;
  Shape shape() const { return desc().shape; }
  DataType dtype() const { return desc().dtype; }

  // Gradients do not flow through a stopped variable, and a stopped parameter is not trained.
  void set_stop_gradient(bool stop);

 private:
  friend class Block;
  Variable(Block block, std::string name) : block_(std::move(block)), name_(std::move(name)) {}

  Block block_;
  std::string name_;
};

}  // namespace flotilla
