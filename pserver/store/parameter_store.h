#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"

namespace flotilla {

// What one server holds, and which blocks of its program change that.
struct StoreSpec {
  struct Update {
    std::string parameter;
    std::string gradient;
    int block;
  };
  struct ProgramUpdates {
    int rate_block;
    std::vector<Update> updates = {};  // They are in the order of a Push's gradients.
  };

  Names variables;  // Pieces of parameters and of optimizer state, by position.
  std::vector<ProgramUpdates> programs = {};  // One for each program that trainers run.
};

// A server's parameters, and the blocks of its program that update them. It checks all that a
// request says before it acts on it.
class ParameterStore {
 public:
  // The program's first block declares the variables, and `scope` holds their values.
  ParameterStore(const Program& program, const Scope& scope, const StoreSpec& spec);

  // Returns the Values that answer a Read.
  Message read(const Message& request) const;

  // Makes one update from these Pushes, averaged in this order and weighted by their examples.
  void apply(std::span<const Message> pushes);

  void shrink(const ShrinkOptions& options);

  std::map<std::string, int64_t> table_sizes() const;

 private:
  struct Update {
    VarDesc parameter;
    std::shared_ptr<Value> gradient;
    PreparedBlock block;
  };
  struct PreparedProgram {
    PreparedBlock rate;
    std::vector<Update> updates = {};
  };

  const Value& variable(int position, bool is_table) const;
  PreparedProgram& program_of(std::span<const Message> pushes);
  static std::vector<Value> gradients_in(const Message& push, const PreparedProgram& prepared);

  Names names_;
  std::vector<std::shared_ptr<Value>> variables_;
  std::vector<PreparedProgram> programs_;
  ValueAdder adder_;
};

}  // namespace flotilla
