#include "flotilla/fleet/transpiler/transpiler.h"

#include <algorithm>

#include "flotilla/fleet/transpiler/slicing.h"
#include "flotilla/ops/optimizers/recipe.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/registry/shape_context.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

uint64_t fingerprint_of(const std::vector<ProgramPair>& local, const DistributedStrategy& s) {
  uint64_t hash = hash_text(fmt::format("{} {} {} {} {} {} {}", mode_name(s.mode), s.staleness,
                                        s.geo_steps, s.merge_steps, s.slice_var_up,
                                        s.min_block_size, static_cast<int>(s.split_method)));
  for (const ProgramPair& pair : local)
    hash = hash_text(pair.main.serialize(), hash_text(pair.startup.serialize(), hash));
  return hash;
}

// One startup program may serve several main ones, whose variables must not reach each other's
// scopes.
Program startup_for_only(const ProgramPair& pair) {
  const Program startup = pair.startup.clone();
  NameSet stored;
  for (const auto& [name, var] : global_block_of(pair.main).vars) {
    if (var.persistable) stored.insert(name);
  }
  BlockDesc& block = ProgramAccess::edit(startup).blocks.front();
  keep_ops(block, ops_needed(block, stored));
  drop_unused_vars(block);
  return startup;
}

// A trainer sends start - end, and w -= (start - end) / N is a step of SGD.
ProgramPair geo_updates(const ProgramPair& local, int trainer_count) {
  ProgramPair pair{local.main.clone(), local.startup.clone()};
  for (const Program& program : {pair.main, pair.startup}) {
    std::erase_if(ProgramAccess::edit(program).blocks.front().ops, [](const OpDesc& op) {
      return op.role == OpRole::kOptimize || op.role == OpRole::kLearningRate;
    });
  }
  BlockDesc& block = ProgramAccess::edit(pair.main).blocks.front();
  std::vector<ParameterGradient> deltas;
  for (const auto& [parameter, gradient] : trained_parameters(global_block_of(local.main))) {
    block.vars.at(parameter).attrs.clear();
    VarDesc delta = var_in(block, gradient);
    delta.name = parameter + ".delta";
    deltas.push_back(
        {pair.main.global_block().var(parameter), pair.main.global_block().create_var(delta)});
  }
  SGD({.learning_rate = 1.0 / trainer_count}).apply_gradients(deltas, pair.startup);
  return pair;
}

// State is cut as its parameter is, or else each piece has a copy. Every server counts steps.
void place_state(const BlockDesc& block, const OpDesc& op, int server_count, Placement& placement) {
  const Names pair = attr<Names>(op, kUpdatedPair, {});
  if (pair.empty() && op.role != OpRole::kLearningRate) return;
  for (const std::string& name : all_outputs(op)) {
    const VarDesc& var = var_in(block, name);
    if (!var.persistable || placement.contains(name)) continue;
    PlacedParameter state{var, std::vector<ParameterPiece>(server_count), true};
    for (int server = 0; server < server_count; ++server) state.pieces[server].server = server;
    if (!pair.empty()) {
      state.pieces = placement.at(pair.front()).pieces;
      state.is_replicated = var.shape != placement.at(pair.front()).var.shape;
    }
    for (ParameterPiece& piece : state.pieces) {
      if (state.is_replicated) piece = {piece.suffix, piece.server, 0, 0, var.shape[0]};
    }
    placement.emplace(name, std::move(state));
  }
}

Placement placement_for(const std::vector<ProgramPair>& pairs, int server_count,
                        const DistributedStrategy& strategy) {
  Placement placement;
  for (const ProgramPair& pair : pairs) {
    for (const auto& [name, var] : global_block_of(pair.main).vars) {
      if (!var.is_parameter || !placement.try_emplace(name, PlacedParameter{var, {}}).second)
        continue;
      expect_var(var.kind == VarKind::kTable || element_count(var.shape) > 0, var,
                 "of a known size to be held by servers");
      if (writer_of(global_block_of(pair.startup), name) == nullptr) {
        fail_argument("the startup program does not initialise {}", quote(name));
      }
    }
  }
  place_parameters(placement, server_count, strategy);
  for (const ProgramPair& pair : pairs) {
    const BlockDesc& block = global_block_of(pair.main);
    for (const OpDesc& op : block.ops) place_state(block, op, server_count, placement);
  }
  std::vector<int> hosted(server_count);
  for (auto& [name, placed] : placement) {
    for (ParameterPiece& piece : placed.pieces) piece.position = hosted[piece.server]++;
  }
  return placement;
}

// As "fc_0.w_0" does, where the program has counted "fc".
bool looks_made_up(const std::string& name, const Program& main) {
  return name.ends_with("_0") && ProgramAccess::read(main).name_counters.contains(
                                     name.substr(0, name.rfind('_', name.rfind('.'))));
}

}  // namespace

void check_strategy(const DistributedStrategy& strategy) {
  mode_name(strategy.mode);
  expect_option("timeout_seconds", strategy.timeout_seconds, 1);
  expect_option("staleness", static_cast<double>(strategy.staleness), 0);
  expect_option("geo_steps", static_cast<double>(strategy.geo_steps), 1);
  expect_option("merge_steps", static_cast<double>(strategy.merge_steps), 1, 1e6);
  expect_option("min_block_size", static_cast<double>(strategy.min_block_size), 1);
}

void check_shared_parameters(const std::vector<Program>& mains) {
  std::map<std::string, size_t> first_users;
  for (size_t p = 0; p < mains.size(); ++p) {
    for (const auto& [name, var] : global_block_of(mains[p]).vars) {
      const size_t first = var.is_parameter ? first_users.emplace(name, p).first->second : p;
      if (first == p) continue;
      const VarDesc& known = var_in(global_block_of(mains[first]), name);
      if (describe(known) != describe(var)) {
        fail_argument(
            "the parameter {} is {} in program {} but {} in program {}; parameters of one name are "
            "shared, "
            "so give one of them another with ParamAttr",
            quote(name), describe(known), first, describe(var), p);
      }
      if (!looks_made_up(name, mains[p])) continue;
      log(LogLevel::kWarning,
          "programs {} and {} share {}, whose name was made up by its layer; to keep them apart, "
          "name them with ParamAttr",
          first, p, quote(name));
    }
  }
}

JobPlan plan_job(const std::vector<ProgramPair>& local, const RoleOptions& cluster,
                 const DistributedStrategy& strategy) {
  JobPlan plan{{},
               {},
               strategy,
               {cluster.job_id, cluster.worker_num, cluster.server_endpoints,
                fingerprint_of(local, strategy), strategy.timeout_seconds, strategy.mode,
                strategy.staleness},
               {}};
  for (const ProgramPair& pair : local) {
    if (trained_parameters(global_block_of(pair.main)).empty()) {
      fail(ErrorCode::kFailedPrecondition,
           "the program trains nothing; call an optimizer's minimize first");
    }
    plan.local.push_back(
        {pair.main.clone(), local.size() == 1 ? pair.startup.clone() : startup_for_only(pair)});
  }
  if (plan.job.server_count() == 0) return plan;
  for (const ProgramPair& pair : plan.local) {
    plan.updating.push_back(strategy.mode == Mode::kGeo ? geo_updates(pair, cluster.worker_num)
                                                        : pair);
  }
  plan.placement = placement_for(plan.updating, plan.job.server_count(), strategy);
  return plan;
}

bool trains_locally(const JobPlan& plan) {
  return plan.job.server_count() == 0 || plan.strategy.mode == Mode::kGeo;
}

NameSet shared_names(const Program& main) {
  const BlockDesc& block = global_block_of(main);
  NameSet names;
  for (const auto& [name, var] : block.vars) {
    const OpDesc* writer = var.persistable ? writer_of(block, name) : nullptr;
    if (var.is_parameter || (writer != nullptr && (writer->role == OpRole::kOptimize ||
                                                   writer->role == OpRole::kLearningRate))) {
      names.insert(name);
    }
  }
  return names;
}

std::vector<Program> startups_in_turn(const std::vector<ProgramPair>& pairs) {
  std::vector<Program> startups;
  NameSet started;
  for (const ProgramPair& pair : pairs) {
    std::erase_if(
        ProgramAccess::edit(startups.emplace_back(pair.startup.clone())).blocks.front().ops,
        [&](const OpDesc& op) {
          return std::ranges::any_of(all_outputs(op), [&](const std::string& name) {
            return started.contains(name) && std::ranges::count(all_inputs(op), name) == 0;
          });
        });
    started.merge(shared_names(pair.main));
  }
  return startups;
}

}  // namespace flotilla
