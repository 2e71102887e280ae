#include "flotilla/fleet/distribute_transpiler.h"

#include <algorithm>

#include "flotilla/fleet/core/worker.h"
#include "flotilla/pserver/client/direct_links.h"

namespace flotilla {

struct DistributeTranspiler::State {
  const JobPlan& transpiled(const char* call) const {
    if (!plan) fail(ErrorCode::kFailedPrecondition, "{} was called before transpile", call);
    return *plan;
  }

  Worker& connected(const char* call) const {
    if (!worker)
      fail(ErrorCode::kFailedPrecondition, "{} may be called only between connect and close", call);
    return *worker;
  }

  DistributeTranspilerConfig config;
  std::optional<JobPlan> plan = {};
  int rank = 0;
  ProgramPair trainer = {};
  std::unique_ptr<Worker> worker = {};
};

DistributeTranspiler::DistributeTranspiler(const DistributeTranspilerConfig& config)
    : state_(std::make_unique<State>(State{config})) {
  check_strategy(config);
  if (config.slices != 0 || config.replicas != 1)
    fail_argument("slices and replicas need a Fleet, and not a DistributeTranspiler");
}
DistributeTranspiler::DistributeTranspiler(DistributeTranspiler&&) noexcept = default;
DistributeTranspiler& DistributeTranspiler::operator=(DistributeTranspiler&&) noexcept = default;
DistributeTranspiler::~DistributeTranspiler() = default;

void DistributeTranspiler::transpile(const TranspileOptions& options) {
  if (state_->plan) fail(ErrorCode::kFailedPrecondition, "transpile was called twice");
  const RoleOptions cluster{
      options.trainer_id, Role::kWorker, options.trainers, options.pservers, {}, options.job_id};
  const UserDefinedRoleMaker checked(cluster);
  const ProgramPair single_machine{options.program.value_or(default_main_program()),
                                   options.startup_program.value_or(default_startup_program())};
  JobPlan plan = plan_job({single_machine}, cluster, state_->config);
  state_->rank = options.trainer_id;
  state_->trainer = trainer_programs(plan, options.trainer_id).front();
  ProgramAccess::follow_seed(single_machine.startup, state_->trainer.startup);
  state_->plan = std::move(plan);
}

Program DistributeTranspiler::get_trainer_program() const {
  state_->transpiled("get_trainer_program");
  return state_->trainer.main;
}

Program DistributeTranspiler::get_trainer_startup_program() const {
  state_->transpiled("get_trainer_startup_program");
  return state_->trainer.startup;
}

Program DistributeTranspiler::get_pserver_program(const std::string& endpoint) const {
  return get_pserver_programs(endpoint).first;
}

Program DistributeTranspiler::get_startup_program(const std::string& endpoint) const {
  return get_pserver_programs(endpoint).second;
}

std::pair<Program, Program> DistributeTranspiler::get_pserver_programs(
    const std::string& endpoint) const {
  const JobPlan& plan = state_->transpiled("get_pserver_programs");
  const std::vector<std::string>& servers = plan.job.server_endpoints;
  const auto found = std::ranges::find(servers, endpoint);
  if (found == servers.end())
    fail_argument("{} is not one of the servers, {}", quote(endpoint), join(servers));
  const ProgramPair programs = server_programs(plan, static_cast<int>(found - servers.begin()));
  return {programs.main, programs.startup};
}

void DistributeTranspiler::connect(const Scope& scope) {
  if (state_->worker) fail(ErrorCode::kFailedPrecondition, "connect was called twice");
  auto worker =
      std::make_unique<Worker>(state_->transpiled("connect"), state_->rank, std::vector{scope});
  worker->join(connect_directly, Cancellation::of_this_thread_or_new());
  state_->worker = std::move(worker);
}

void DistributeTranspiler::barrier() { state_->connected("barrier").barrier(); }

void DistributeTranspiler::close() {
  state_->connected("close").stop();
  state_->worker.reset();
}

}  // namespace flotilla
