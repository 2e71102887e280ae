#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/desc.h"

namespace flotilla {

class Block;
class Variable;

// A computation, as blocks of variables and ops. It holds no values: an Executor runs it with those
// in a Scope.
//
// A Program is a handle. Copies refer to the same program, and `clone` makes a separate one.
// Several threads may run a program while none is editing it.
class Program {
 public:
  // Makes a program with one empty block.
  Program();

  // Returns block 0, which layers add to and executors run.
  Block global_block() const;
  Block block(int index) const;
  int num_blocks() const;
  Block create_block();

  // Returns a deep copy with the same names, so that both programs use the same parameters in one
  // Scope. With `for_test` the copy keeps only the forward ops, and in it ids that a table has not
  // seen read as zeros.
  Program clone(bool for_test = false) const;

  // Returns the parameters of the global block, sorted by name.
  std::vector<Variable> all_parameters() const;

  // The seed of this program's random ops. The initial values of parameters follow the seed of the
  // startup program. The programs that a Fleet makes from this one follow a later change too.
  uint64_t random_seed() const;
  void set_random_seed(uint64_t seed);

  // Returns a new name on each call: "fc_0", "fc_1" and so on for the prefix "fc".
  std::string unique_name(const std::string& prefix);

  // Returns a listing of the variables and ops, for people to read.
  std::string to_string() const;

  // Returns the program's stored form. Equal programs give equal bytes.
  std::string serialize() const;

  // Reads what `serialize` gave. Throws kBadData unless the bytes are a valid program whose ops are
  // all registered.
  static Program parse(std::string_view bytes);

  bool operator==(const Program&) const = default;

 private:
  friend struct ProgramAccess;
  struct State;

  std::shared_ptr<State> state_;
};

// A list of ops and the variables that they use. Blocks share persistable variables, by name,
// through the Scope. A Block is a handle that keeps its program alive, and a change to it is an
// edit of that program.
class Block {
 public:
  Program program() const { return program_; }
  int index() const { return index_; }

  bool has_var(std::string_view name) const;

  // Throws if the block has no variable of this name.
  Variable var(std::string_view name) const;

  // Returns all the block's variables, sorted by name.
  std::vector<Variable> vars() const;

  // Declares a variable. Throws if the declaration is not valid or its name is taken.
  Variable create_var(VarDesc desc);

  // Returns a copy of the ops, in the order that they run.
  std::vector<OpDesc> ops() const;

  // Adds an op at the end, after checking its inputs, and declares its outputs. Only a persistable
  // variable may be written by more than one op. If this throws, the block is left as it was.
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

  // Returns a copy of the variable's declaration.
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
