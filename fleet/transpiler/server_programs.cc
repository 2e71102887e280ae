// The server's half of the transpiler. It copies the optimizer's ops once for each piece of a
// parameter that the server holds, and builds the startup program for those pieces.
#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/pserver/server/listen_and_serv_op.h"

namespace flotilla {
namespace {

// One piece that a server holds, and the variable that it is part of. Both point into a Placement.
struct PieceOnServer {
  const PlacedParameter& placed;
  const ParameterPiece& piece;
};

// Returns the server's pieces in the order of their positions.
std::vector<PieceOnServer> pieces_on_server(const Placement& placement, int server_index) {
  std::vector<PieceOnServer> pieces;
  for (const auto& [name, placed] : placement) {
    for (const ParameterPiece& piece : placed.pieces) {
      if (piece.server == server_index) pieces.push_back({placed, piece});
    }
  }
  return pieces;
}

// Returns the variable that stands for `var` in one piece. It has only the piece's rows if
// `is_sliced`, and otherwise the whole shape.
VarDesc piece_variable(VarDesc var, const ParameterPiece& piece, bool is_sliced) {
  var.name += piece.suffix;
  if (is_sliced && !piece.suffix.empty()) var.shape[0] = piece.rows;
  return var;
}

VarDesc piece_variable(const PlacedParameter& placed, const ParameterPiece& piece) {
  return piece_variable(placed.var, piece, /*is_sliced=*/!placed.is_replicated);
}

// Returns a name for one program's temporary that no other program of the job uses.
std::string name_within_program(const std::string& name, size_t program_index) {
  return program_index == 0 ? name : fmt::format("{}@{}", name, program_index);
}

// Appends to a server's program the blocks that train one of the job's programs: first the block
// for the learning rate, and then one for each call of add_update. The builder borrows both
// programs, and is not thread-safe.
class UpdateBlockBuilder {
 public:
  UpdateBlockBuilder(const BlockDesc& single_machine, size_t program_index, ProgramDesc& server)
      : single_machine_(single_machine), server_(server) {
    add_rate_block(program_index);
  }

  // Adds a block with the ops that update one piece, unless this program does not train the
  // parameter.
  void add_update(const VarDesc& parameter, const ParameterPiece& piece) {
    BlockDesc block;
    std::string gradient;
    for (OpDesc op : single_machine_.ops) {
      const std::optional<UpdatedPair> updated = updated_pair_of(op);
      if (!updated || updated->parameter != parameter.name) continue;
      gradient = updated->gradient + piece.suffix;
      op.attrs.erase(kUpdatedPair);
      for (const std::string& name : all_variables(op)) {
        VarDesc var = variable_on_server(name, parameter, piece);
        // The server hands the gradient to the block through the scope.
        if (var.name == gradient) var.persistable = true;
        rename_variable(op, name, var.name);
        block.vars.emplace(var.name, var);
      }
      append_op(block, std::move(op));
    }
    if (block.ops.empty()) return;
    const int block_index = add_block(std::move(block));
    training_.updates.push_back({parameter.name + piece.suffix, gradient, block_index});
  }

  // Returns the indices of the blocks that have been added, and what each is for.
  const StoreSpec::ProgramUpdates& training() const { return training_; }

 private:
  // The learning rate reaches the update blocks through the scope, so this block's temporaries
  // become persistable. All programs share that scope, so each gives them names of its own.
  void add_rate_block(size_t program_index) {
    BlockDesc block;
    for (OpDesc op : single_machine_.ops) {
      if (op.role != OpRole::kLearningRate) continue;
      for (const std::string& name : all_variables(op)) {
        VarDesc var = var_in(single_machine_, name);
        if (!var.persistable) var.name = name_within_program(var.name, program_index);
        var.persistable = true;
        rate_variables_.emplace(name, var);
        block.vars.emplace(var.name, var);
        rename_variable(op, name, var.name);
      }
      append_op(block, std::move(op));
    }
    training_.rate_block = add_block(std::move(block));
  }

  // Returns the variable that replaces `local_name` in the update of one piece of `parameter`.
  VarDesc variable_on_server(const std::string& local_name, const VarDesc& parameter,
                             const ParameterPiece& piece) const {
    const auto rate_variable = rate_variables_.find(local_name);
    if (rate_variable != rate_variables_.end()) return rate_variable->second;
    const VarDesc& whole = var_in(single_machine_, local_name);
    return piece_variable(whole, piece, /*is_sliced=*/whole.shape == parameter.shape);
  }

  // Returns the new block's index.
  int add_block(BlockDesc block) {
    server_.blocks.push_back(std::move(block));
    return static_cast<int>(server_.blocks.size()) - 1;
  }

  const BlockDesc& single_machine_;
  ProgramDesc& server_;
  std::map<std::string, VarDesc> rate_variables_;  // The keys are the names in `single_machine_`.
  StoreSpec::ProgramUpdates training_{};
};

Program server_main(const JobPlan& plan, int server_index) {
  const std::vector<PieceOnServer> pieces = pieces_on_server(plan.placement, server_index);
  ProgramDesc main;
  StoreSpec spec;
  for (const auto& [placed, piece] : pieces) {
    declare_var(main.blocks.front(), piece_variable(placed, piece));
    spec.variables.push_back(placed.var.name + piece.suffix);
  }
  for (const ProgramPair& pair : plan.updating) {
    UpdateBlockBuilder builder(global_block_of(pair.main), spec.programs.size(), main);
    for (const auto& [placed, piece] : pieces) builder.add_update(placed.var, piece);
    spec.programs.push_back(builder.training());
  }
  append_op(main.blocks.front(), listen_and_serv_op(current_job(plan), server_index, spec));
  return ProgramAccess::make(std::move(main));
}

// Appends the ops of one startup program that are needed to initialise these variables.
void append_initializers(const Program& startup, const NameSet& variables, BlockDesc& block) {
  BlockDesc needed = global_block_of(startup);
  keep_ops(needed, ops_needed(needed, variables));
  block.vars.merge(needed.vars);
  for (OpDesc& op : needed.ops) {
    // The block joins programs whose seeds may differ, so each initializer carries its own.
    if (op.inputs.empty()) op.attrs.emplace("seed", static_cast<int64_t>(startup.random_seed()));
    append_op(block, std::move(op));
  }
}

// Makes the whole variable a temporary, and appends an op that copies the piece's rows out of it.
void append_slice(const PlacedParameter& placed, const ParameterPiece& piece, BlockDesc& block) {
  VarDesc& whole = block.vars.at(placed.var.name);
  whole.persistable = whole.is_parameter = false;
  declare_var(block, piece_variable(placed, piece));
  append_op(block, {"slice",
                    {{"Input", {placed.var.name}}},
                    {{"Out", {placed.var.name + piece.suffix}}},
                    {{"axes", Shape{0}},
                     {"starts", Shape{piece.first_row}},
                     {"ends", Shape{piece.first_row + piece.rows}}}});
}

// The server initialises each whole variable and then slices out its pieces, so a parameter's
// initial value does not depend on how it is placed.
Program server_startup(const JobPlan& plan, int server_index) {
  const std::vector<PieceOnServer> pieces = pieces_on_server(plan.placement, server_index);
  NameSet whole_variables;
  for (const auto& [placed, piece] : pieces) whole_variables.insert(placed.var.name);
  ProgramDesc startup;
  BlockDesc& block = startup.blocks.front();
  for (const Program& local_startup : startups_in_turn(plan.updating))
    append_initializers(local_startup, whole_variables, block);
  drop_unused_vars(block);
  for (const auto& [placed, piece] : pieces) {
    if (!piece.suffix.empty()) append_slice(placed, piece, block);
  }
  return ProgramAccess::make(std::move(startup));
}

}  // namespace

ProgramPair server_programs(const JobPlan& plan, int server_index) {
  return {server_main(plan, server_index), server_startup(plan, server_index)};
}

}  // namespace flotilla
