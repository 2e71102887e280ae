#include "flotilla/fleet/transpiler/transpiler.h"

#include <algorithm>

#include "flotilla/fleet/transpiler/sent_gradients.h"
#include "flotilla/fleet/transpiler/slicing.h"
#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/defaults.h"

namespace flotilla {
namespace {

// Hashes the programs and settings that all processes of a job must agree on.
uint64_t job_fingerprint(const std::vector<ProgramPair>& single_machine,
                         const DistributedStrategy& strategy) {
  const std::string settings = fmt::format(
      "{} {} {} {} {} {} {} {} {} {} {}", mode_name(strategy.mode), strategy.loss_per_trainer,
      strategy.staleness, strategy.geo_steps, strategy.merge_steps, strategy.slice_var_up,
      strategy.min_block_size, static_cast<int>(strategy.split_method),
      static_cast<int>(strategy.wire_precision), strategy.slices, strategy.replicas);
  uint64_t hash = hash_text(settings);
  for (const ProgramPair& pair : single_machine) {
    hash = hash_text(pair.startup.serialize(), hash);
    hash = hash_text(pair.main.serialize(), hash);
  }
  return hash;
}

bool is_optimizer_or_rate_op(const OpDesc& op) {
  return op.role == OpRole::kOptimize || op.role == OpRole::kLearningRate;
}

// Returns a copy of the startup program that initialises only its own main program's variables. One
// startup program may serve several main ones, whose variables must not reach each other's scopes.
Program pruned_startup(const ProgramPair& pair) {
  const Program startup = pair.startup.clone();
  NameSet persistables;
  for (const auto& [name, var] : global_block_of(pair.main).vars) {
    if (var.persistable) persistables.insert(name);
  }
  BlockDesc& block = ProgramAccess::edit(startup).blocks.front();
  keep_ops(block, ops_needed(block, persistables));
  drop_unused_vars(block);
  return startup;
}

// Returns the name of the variable in which a geo server receives a change to a parameter.
std::string geo_delta_name(const std::string& parameter) { return parameter + ".delta"; }

// Returns the programs whose updates the servers run in geo mode. Each of the N trainers sends the
// delta `start - end` of its own copy of a parameter w, and the servers compute `w -= delta / N`.
// That is a step of SGD at the rate 1 / N, so SGD takes the place of the user's optimizer.
ProgramPair geo_update_programs(const ProgramPair& single_machine, int trainer_count) {
  ProgramPair pair{single_machine.main.clone(), single_machine.startup.clone()};
  for (const Program& program : {pair.main, pair.startup})
    std::erase_if(ProgramAccess::edit(program).blocks.front().ops, is_optimizer_or_rate_op);
  BlockDesc& block = ProgramAccess::edit(pair.main).blocks.front();
  std::vector<ParameterGradient> deltas;
  for (const auto& [parameter, gradient] :
       trained_parameters(global_block_of(single_machine.main))) {
    // The trainers have already applied the parameter's own learning rate and regularisation.
    for (const char* option : {"learning_rate", "l1", "l2"})
      block.vars.at(parameter).attrs.erase(option);
    VarDesc delta = var_in(block, gradient);
    delta.name = geo_delta_name(parameter);
    deltas.push_back(
        {pair.main.global_block().var(parameter), pair.main.global_block().create_var(delta)});
  }
  const UniqueNameGuard same_names_for_every_program;
  ProgramAccess::follow_seed(pair.startup, single_machine.startup);
  SGD({.learning_rate = 1.0 / trainer_count}).apply_gradients(deltas, pair.startup);
  return pair;
}

// Returns 0 unless a layer made the name up, outside any UniqueNameGuard.
uint64_t name_series_of(const Program& main, const std::string& name) {
  const std::map<std::string, uint64_t>& series = ProgramAccess::read(main).name_series;
  return series.contains(name) ? series.at(name) : 0;
}

// A table is made once, with the limits that the first program gives it.
bool adds_a_limit(const VarDesc& later, const VarDesc& first) {
  return std::ranges::any_of(
      std::array{"min_count", "probability", "max_rows"}, [&](const char* limit) {
        return later.attrs.contains(limit) &&
               (!first.attrs.contains(limit) || first.attrs.at(limit) != later.attrs.at(limit));
      });
}

}  // namespace

void check_strategy(const DistributedStrategy& strategy) {
  mode_name(strategy.mode);  // This throws for a value that is not a Mode.
  expect_option("timeout_seconds", strategy.timeout_seconds, 1);
  expect_option("staleness", static_cast<double>(strategy.staleness), 0);
  expect_option("geo_steps", static_cast<double>(strategy.geo_steps), 1);
  expect_option("merge_steps", static_cast<double>(strategy.merge_steps), 1, 1e6);
  expect_option("min_block_size", static_cast<double>(strategy.min_block_size), 1);
  expect_option("slices", strategy.slices, 0, kMostSlices);
  expect_option("replicas", strategy.replicas, 1);
  expect_option("failover_seconds", strategy.failover_seconds, 0.5);
  if (strategy.wire_precision == Precision::kFull) return;
  if (strategy.wire_precision != Precision::kBfloat16)
    fail_argument("the wire's precision must be float32 or bfloat16");
  // A trainer would go on from rounded parameters, and would lose its small steps.
  if (strategy.mode == Mode::kGeo) fail_argument("geo mode cannot use bfloat16 on the wire");
}

void check_shared_parameters(const std::vector<Program>& mains) {
  std::map<std::string, size_t> first_programs;  // The first program that has each parameter.
  for (size_t program = 0; program < mains.size(); ++program) {
    for (const auto& [name, var] : global_block_of(mains[program]).vars) {
      if (!var.is_parameter) continue;
      const auto [entry, is_first_use] = first_programs.emplace(name, program);
      if (is_first_use) continue;
      const size_t first_program = entry->second;
      const VarDesc& first_var = var_in(global_block_of(mains[first_program]), name);
      if (describe(first_var) != describe(var)) {
        fail_argument(
            "the parameter {} is {} in program {} but {} in program {}; parameters of one name are "
            "shared, so give one of them another with ParamAttr",
            quote(name), describe(first_var), first_program, describe(var), program);
      }
      if (adds_a_limit(var, first_var))
        fail_argument("programs {} and {} share the table {}, but give it different limits",
                      first_program, program, quote(name));
      const uint64_t series = name_series_of(mains[program], name);
      const uint64_t first_series = name_series_of(mains[first_program], name);
      if (series == first_series || series == 0 || first_series == 0) continue;
      fail_argument(
          "the layers of programs {} and {} both made up the name {}; to keep those apart, build "
          "the "
          "programs under one global scope, and to share them, build each under a UniqueNameGuard",
          first_program, program, quote(name));
    }
  }
}

Job job_for(const RoleOptions& cluster, const DistributedStrategy& strategy) {
  const bool has_servers = !cluster.server_endpoints.empty();
  if (has_servers && strategy.replicas > std::ssize(cluster.server_endpoints)) {
    fail(ErrorCode::kConfiguration, "{} replicas need as many servers, and the job has {}",
         strategy.replicas, cluster.server_endpoints.size());
  }
  return {.id = cluster.job_id,
          .trainer_count = strategy.slices != 0 ? strategy.slices : cluster.worker_num,
          .server_endpoints = cluster.server_endpoints,
          .timeout_seconds = strategy.timeout_seconds,
          .mode = strategy.mode,
          .staleness = strategy.staleness,
          .has_slices = has_servers && strategy.slices != 0,
          .first_trainers = cluster.worker_num,
          .replicas = has_servers ? strategy.replicas : 1,
          .failover_seconds = strategy.failover_seconds};
}

JobPlan plan_job(const std::vector<ProgramPair>& single_machine, const RoleOptions& cluster,
                 const DistributedStrategy& strategy) {
  JobPlan plan;
  plan.strategy = strategy;
  plan.job = job_for(cluster, strategy);
  plan.has_local_server = cluster.server_endpoints.empty() && plan.job.trainer_count > 1;
  if (plan.has_local_server) plan.job.server_endpoints = {"this process"};
  for (const ProgramPair& pair : single_machine) {
    if (trained_parameters(global_block_of(pair.main)).empty()) {
      fail(ErrorCode::kFailedPrecondition,
           "the program trains nothing; call an optimizer's minimize first");
    }
    const ProgramPair copy{pair.main.clone(), single_machine.size() == 1 ? pair.startup.clone()
                                                                         : pruned_startup(pair)};
    ProgramAccess::follow_seed(copy.main, pair.main);
    ProgramAccess::follow_seed(copy.startup, pair.startup);
    plan.single_machine.push_back(copy);
  }
  if (plan.job.server_count() == 0) return plan;
  const bool is_geo = strategy.mode == Mode::kGeo;
  for (const ProgramPair& pair : plan.single_machine)
    plan.updating.push_back(is_geo ? geo_update_programs(pair, plan.job.trainer_count) : pair);
  // This throws for a program that cannot be trained so, on servers as on trainers.
  for (const ProgramPair& pair : plan.single_machine)
    gradients_to_send(plan, global_block_of(pair.main));
  plan.placement = place_on_servers(plan.updating, plan.job.server_count(), strategy);
  return plan;
}

Job current_job(const JobPlan& plan) {
  Job job = plan.job;
  job.fingerprint = job_fingerprint(plan.single_machine, plan.strategy);
  return job;
}

bool trainers_run_optimizer(const JobPlan& plan) {
  return plan.job.server_count() == 0 || plan.strategy.mode == Mode::kGeo;
}

NameSet shared_names(const Program& main) {
  const BlockDesc& block = global_block_of(main);
  NameSet names;
  for (const auto& [name, var] : block.vars) {
    const OpDesc* writer = var.persistable ? writer_of(block, name) : nullptr;
    const bool is_optimizer_state = writer != nullptr && is_optimizer_or_rate_op(*writer);
    if (var.is_parameter || is_optimizer_state) names.insert(name);
  }
  return names;
}

NameSet service_held_names(const JobPlan& plan, size_t index) {
  return shared_names((plan.updating.empty() ? plan.single_machine : plan.updating)[index].main);
}

std::vector<Program> startups_in_turn(const std::vector<ProgramPair>& pairs) {
  NameSet initialised;
  // An op that reads the variable too only modifies it, and is kept.
  const auto initialises_again = [&](const OpDesc& op) {
    return std::ranges::any_of(all_outputs(op), [&](const std::string& name) {
      return initialised.contains(name) && std::ranges::count(all_inputs(op), name) == 0;
    });
  };
  std::vector<Program> startups;
  for (const ProgramPair& pair : pairs) {
    const Program& startup = startups.emplace_back(pair.startup.clone());
    std::erase_if(ProgramAccess::edit(startup).blocks.front().ops, initialises_again);
    initialised.merge(shared_names(pair.main));
  }
  return startups;
}

}  // namespace flotilla
