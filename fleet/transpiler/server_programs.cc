#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/pserver/server/listen_and_serv_op.h"

namespace flotilla {
namespace {

VarDesc piece_of(VarDesc var, const ParameterPiece& piece, bool is_cut) {
  var.name += piece.suffix;
  if (is_cut && !piece.suffix.empty()) var.shape[0] = piece.rows;
  return var;
}

// visit(placed variable, piece) for each piece on the server, in the order of their positions.
template <typename Visit>
void for_each_piece(const Placement& placement, int server, Visit visit) {
  for (const auto& [name, placed] : placement) {
    for (const ParameterPiece& piece : placed.pieces) {
      if (piece.server == server) visit(placed, piece);
    }
  }
}

// Makes the blocks that train one of the job's programs.
class TrainingBuilder {
 public:
  TrainingBuilder(const BlockDesc& local, size_t number, ProgramDesc& server)
      : local_(local), server_(server) {
    BlockDesc block;
    for (OpDesc op : local.ops) {
      if (op.role != OpRole::kLearningRate) continue;
      for (const std::string& name : all_variables(op)) {
        VarDesc var = var_in(local, name);
        // The rate passes to the other blocks through the scope, where each program has its own.
        if (!var.persistable && number != 0) var.name += fmt::format("@{}", number);
        var.persistable = true;
        rates_.emplace(name, var);
        block.vars.emplace(var.name, var);
        rename_variable(op, name, var.name);
      }
      append_op(block, std::move(op));
    }
    training_.rate_block = add(std::move(block));
  }

  void add_update(const VarDesc& parameter, const ParameterPiece& piece) {
    BlockDesc block;
    std::string gradient;
    for (OpDesc op : local_.ops) {
      const Names pair = attr<Names>(op, kUpdatedPair, {});
      if (pair.empty() || pair.front() != parameter.name) continue;
      gradient = pair.back() + piece.suffix;
      op.attrs.erase(kUpdatedPair);
      for (const std::string& name : all_variables(op)) {
        const VarDesc& whole = var_in(local_, name);
        VarDesc var = rates_.contains(name)
                          ? rates_.at(name)
                          : piece_of(whole, piece, whole.shape == parameter.shape);
        var.persistable = var.persistable || var.name == gradient;
        rename_variable(op, name, var.name);
        block.vars.emplace(var.name, var);
      }
      append_op(block, std::move(op));
    }
    if (!block.ops.empty())
      training_.updates.push_back({parameter.name + piece.suffix, gradient, add(std::move(block))});
  }

  const Hosting::Training& training() const { return training_; }

 private:
  int add(BlockDesc block) {
    server_.blocks.push_back(std::move(block));
    return static_cast<int>(server_.blocks.size()) - 1;
  }

  const BlockDesc& local_;
  ProgramDesc& server_;
  std::map<std::string, VarDesc> rates_;  // By their local names.
  Hosting::Training training_{};
};

Program server_main(const JobPlan& plan, int index) {
  ProgramDesc main;
  Hosting hosting;
  for_each_piece(
      plan.placement, index, [&](const PlacedParameter& placed, const ParameterPiece& piece) {
        declare_var(main.blocks.front(), piece_of(placed.var, piece, !placed.is_replicated));
        hosting.variables.push_back(placed.var.name + piece.suffix);
      });
  for (const ProgramPair& pair : plan.updating) {
    TrainingBuilder builder(global_block_of(pair.main), hosting.programs.size(), main);
    for_each_piece(plan.placement, index,
                   [&](const PlacedParameter& placed, const ParameterPiece& piece) {
                     builder.add_update(placed.var, piece);
                   });
    hosting.programs.push_back(builder.training());
  }
  append_op(main.blocks.front(), listen_and_serv_op(plan.job, index, hosting));
  return ProgramAccess::make(std::move(main));
}

// A piece is cut from the whole, so it starts the same however the parameter is placed.
Program server_startup(const JobPlan& plan, int index) {
  NameSet hosted;
  for_each_piece(plan.placement, index, [&](const PlacedParameter& placed, const ParameterPiece&) {
    hosted.insert(placed.var.name);
  });
  ProgramDesc startup;
  BlockDesc& block = startup.blocks.front();
  for (const Program& part : startups_in_turn(plan.updating)) {
    BlockDesc own = global_block_of(part);
    keep_ops(own, ops_needed(own, hosted));
    block.vars.merge(own.vars);
    for (OpDesc& op : own.ops) {
      if (op.inputs.empty()) op.attrs.emplace("seed", static_cast<int64_t>(part.random_seed()));
      append_op(block, std::move(op));
    }
  }
  drop_unused_vars(block);
  for_each_piece(plan.placement, index,
                 [&](const PlacedParameter& placed, const ParameterPiece& piece) {
                   if (piece.suffix.empty()) return;
                   VarDesc& whole = block.vars.at(placed.var.name);
                   whole.persistable = whole.is_parameter = false;
                   declare_var(block, piece_of(placed.var, piece, !placed.is_replicated));
                   append_op(block, {"slice",
                                     {{"Input", {placed.var.name}}},
                                     {{"Out", {placed.var.name + piece.suffix}}},
                                     {{"axes", Shape{0}},
                                      {"starts", Shape{piece.first_row}},
                                      {"ends", Shape{piece.first_row + piece.rows}}}});
                 });
  return ProgramAccess::make(std::move(startup));
}

}  // namespace

ProgramPair server_programs(const JobPlan& plan, int server_index) {
  return {server_main(plan, server_index), server_startup(plan, server_index)};
}

}  // namespace flotilla
