#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/table/table_sweep.h"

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
  // The program's first block declares the variables, and `scope` holds their values. The threads
  // share each read and each update, and their number changes no bit.
  ParameterStore(const Program& program, const Scope& scope, const StoreSpec& spec,
                 int threads = 1);

  // Returns the Values that answer a Read.
  Message read(const Message& request) const;

  // Makes one update from these Pushes, combined in this order. Sums are added up, and means are
  // weighted by their examples. If the Pushes await a Clip, the update waits for that.
  void apply(std::span<const Message> pushes);

  // Scales the gradients that wait for a Clip, if there are any, and makes their update.
  void clip(const proto::Clip& request);

  void assign(const Message& request);

  void sweep(const TableSweep& sweep);

  std::map<std::string, int64_t> table_sizes() const;

  bool awaits_clip() const { return unclipped_ != nullptr; }

  // How far a copy of the values has come. It begins with the dense ones.
  struct CopyCursor {
    int variable = -1;
    int group = 0;
  };

  // Returns the next part of a copy as a ValuesCopy, or nothing at the end. Updates may go on
  // between the parts, if the store that takes them makes the same updates at the same points. The
  // first part must not be made while gradients wait for a Clip.
  std::optional<Message> copy_part(CopyCursor& cursor) const;
  void take_copy(const Message& part);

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

  Value& variable(int position, bool is_table) const;
  void read_shards(const proto::Read::Shards& asked, Message& reply) const;
  void ask_for_groups(CopyCursor& cursor, proto::Read::Shards& asked) const;
  void hold_for_clip(PreparedProgram& prepared);
  PreparedProgram& program_of(std::span<const Message> pushes);
  static std::vector<Value> gradients_in(const Message& push, const PreparedProgram& prepared);

  mutable ThreadTeam team_;
  Names names_;
  std::vector<std::shared_ptr<Value>> variables_;
  std::vector<PreparedProgram> programs_;
  ValueAdder adder_{team_};
  PreparedProgram* unclipped_ = nullptr;  // The program whose gradients wait for a Clip.
  Tensor squared_norms_;  // Those of the last gradients that did: a SquaredNorm's digits for each.
};

}  // namespace flotilla
