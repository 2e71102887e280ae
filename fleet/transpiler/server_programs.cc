#include <algorithm>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/pserver/listen_and_serv_op.h"

namespace flotilla {
namespace {

class ServerBuilder {
 public:
  explicit ServerBuilder(const ProgramPair& local)
      : local_main_(global_block_of(local.main)), local_startup_(global_block_of(local.startup)) {
    main_.random_seed = local.main.random_seed();
    startup_.random_seed = local.startup.random_seed();
  }

  void host(const PlacedParameter& parameter, const ParameterPiece& piece) {
    std::vector<OpDesc> ops;
    HostedParameter hosted{parameter.var.name + piece.suffix, {}};
    // What belongs to the piece alone. All else, such as the learning rate, is shared.
    NameSet own = {parameter.var.name};
    for (const OpDesc& op : local_main_.ops) {
      const Names pair = attr<Names>(op, kUpdatedPair, {});
      if (pair.empty() || pair.front() != parameter.var.name) continue;
      ops.push_back(op);
      ops.back().attrs.erase(kUpdatedPair);
      hosted.gradient = pair.back() + piece.suffix;
      own.insert(pair.back());
      for (const std::string& name : all_outputs(op)) own.insert(name);
    }

    BlockDesc block;
    for (const std::string& name : own) {
      const VarDesc var = own_part(var_in(local_main_, name), parameter, piece);
      declare_var(block, var);
      if (var.name == hosted.gradient) block.vars.at(var.name).persistable = true;
      if (var.name == hosted.name) declare_var(main_.blocks.front(), var);
      for (OpDesc& op : ops) rename_variable(op, name, var.name);
    }
    for (OpDesc& op : ops) {
      for (const std::string& name : all_inputs(op)) {
        if (!block.vars.contains(name)) declare_var(block, shared(name));
      }
      append_op(block, std::move(op));
    }
    if (!ops.empty()) {
      hosted.update_block = static_cast<int>(main_.blocks.size());
      main_.blocks.push_back(std::move(block));
    }
    hosted_.push_back(std::move(hosted));
  }

  ProgramPair finish(const Job& job, int server_index) {
    append_op(main_.blocks.front(), listen_and_serv_op(job, server_index, hosted_));

    // A piece is cut from the whole, so it starts the same however the parameter is placed.
    BlockDesc& block = startup_.blocks.front();
    block = local_startup_;
    keep_ops(block, ops_needed(block, initialised_));
    drop_unused_vars(block);
    for (auto& [var, cut] : cuts_) {
      VarDesc& whole = block.vars.at(name_in(cut.inputs, "Input"));
      whole.persistable = whole.is_parameter = false;
      declare_var(block, std::move(var));
      append_op(block, std::move(cut));
    }
    return {ProgramAccess::make(std::move(main_)), ProgramAccess::make(std::move(startup_))};
  }

 private:
  VarDesc own_part(const VarDesc& whole, const PlacedParameter& parameter,
                   const ParameterPiece& piece) {
    if (whole.persistable) initialised_.insert(whole.name);
    if (piece.suffix.empty()) return whole;
    VarDesc part = whole;
    part.name += piece.suffix;
    const bool is_cut = whole.shape == parameter.var.shape;
    if (is_cut) part.shape[0] = piece.rows;
    if (whole.persistable) {
      const int64_t start = is_cut ? piece.first_row : 0;
      cuts_.emplace_back(part, OpDesc{"slice",
                                      {{"Input", {whole.name}}},
                                      {{"Out", {part.name}}},
                                      {{"axes", Shape{0}},
                                       {"starts", Shape{start}},
                                       {"ends", Shape{start + part.shape[0]}}}});
    }
    return part;
  }

  const VarDesc& shared(const std::string& name) {
    const VarDesc& var = var_in(local_main_, name);
    if (!var.persistable)
      fail_argument("an update reads {}, which only trainers have", quote(name));
    initialised_.insert(name);
    return var;
  }

  const BlockDesc& local_main_;
  const BlockDesc& local_startup_;
  ProgramDesc main_;
  ProgramDesc startup_;
  std::vector<HostedParameter> hosted_;
  NameSet initialised_;  // By their names in the local programs.
  std::vector<std::pair<VarDesc, OpDesc>> cuts_;
};

}  // namespace

ProgramPair server_programs(const ProgramPair& local, const Placement& placement, const Job& job,
                            int server_index) {
  ServerBuilder builder(local);
  for (const auto& [name, parameter] : placement) {
    for (const ParameterPiece& piece : parameter.pieces) {
      if (piece.server == server_index) builder.host(parameter, piece);
    }
  }
  return builder.finish(job, server_index);
}

}  // namespace flotilla
