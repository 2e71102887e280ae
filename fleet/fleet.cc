#include "flotilla/fleet/fleet.h"

#include <algorithm>

#include "flotilla/fleet/fleet_state.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/trainer/inference_model.h"

namespace flotilla {
namespace {

using Stage = FleetState::Stage;

const RoleOptions& role_for(const FleetState& fleet, std::string_view call) {
  fleet.expect_reached(Stage::kInit, call);
  return fleet.role;
}

void refresh_dense_parameters(const FleetState& fleet) {
  std::vector<Communicator::DenseRead> reads;
  for (const auto& [name, parameter] : fleet.communicator->placement()) {
    if (parameter.var.kind != VarKind::kTensor) continue;
    std::shared_ptr<Value> value = ScopeAccess::find(fleet.scope, name);
    if (!value) value = ScopeAccess::local(fleet.scope, name);
    reads.push_back({&parameter, &value->tensor});
  }
  fleet.communicator->read(reads);
}

void leave(FleetState& fleet) {
  fleet.stage = Stage::kEnd;
  if (fleet.communicator) fleet.scope.erase(Communicator::kScopeName);
}

}  // namespace

Fleet::Fleet() : state_(std::make_shared<FleetState>()) {}

Fleet::~Fleet() { abort_worker("it ended without calling stop_worker"); }

void Fleet::init(const RoleMaker& role_maker) {
  state_->expect_stage(Stage::kNew, "init");
  state_->role = role_maker.options_;
  state_->stage = Stage::kInit;
}

bool Fleet::is_worker() const { return role_for(*state_, "is_worker").role == Role::kWorker; }

bool Fleet::is_server() const { return role_for(*state_, "is_server").role == Role::kServer; }

bool Fleet::is_first_worker() const {
  return role_for(*state_, "is_first_worker").current_id == 0 && is_worker();
}

int Fleet::worker_num() const { return role_for(*state_, "worker_num").worker_num; }

int Fleet::server_num() const {
  return static_cast<int>(role_for(*state_, "server_num").server_endpoints.size());
}

int Fleet::worker_index() const { return role_for(*state_, "worker_index").current_id; }

int Fleet::server_index() const { return role_for(*state_, "server_index").current_id; }

std::vector<std::string> Fleet::worker_endpoints() const {
  return role_for(*state_, "worker_endpoints").worker_endpoints;
}

std::vector<std::string> Fleet::server_endpoints() const {
  return role_for(*state_, "server_endpoints").server_endpoints;
}

std::vector<std::string> Fleet::split_files(const std::vector<std::string>& files) const {
  const RoleOptions& role = role_for(*state_, "split_files");
  if (role.role == Role::kServer) return {};
  const auto start = [&](ptrdiff_t rank) {
    return files.begin() + std::ssize(files) / role.worker_num * rank +
           std::min(rank, std::ssize(files) % role.worker_num);
  };
  return {start(role.current_id), start(role.current_id + 1)};
}

DistributedOptimizer Fleet::distributed_optimizer(const Optimizer& optimizer,
                                                  const DistributedStrategy& strategy) const {
  state_->expect_stage(Stage::kInit, "distributed_optimizer");
  return {state_, optimizer, strategy};
}

Program Fleet::main_program() const {
  state_->expect_reached(Stage::kMinimize, "main_program");
  return state_->programs.main;
}

Program Fleet::startup_program() const {
  state_->expect_reached(Stage::kMinimize, "startup_program");
  return state_->programs.startup;
}

void Fleet::init_server() {
  state_->expect(Role::kServer, Stage::kMinimize, "init_server");
  Executor(CPUPlace(), state_->scope).run(state_->programs.startup);
  state_->stage = Stage::kInitRole;
}

void Fleet::run_server() {
  state_->expect(Role::kServer, Stage::kInitRole, "run_server");
  state_->stage = Stage::kEnd;
  const Scope scope = state_->scope.new_scope();
  ScopeAccess::local(scope, Cancellation::kScopeName)->resource = state_->cancellation;
  Executor(CPUPlace(), scope).run(state_->programs.main);
}

void Fleet::init_worker() {
  FleetState& fleet = *state_;
  fleet.expect(Role::kWorker, Stage::kMinimize, "init_worker");
  if (fleet.is_alone()) {
    fleet.stage = Stage::kInitRole;
    return;
  }
  if (fleet.scope.has(Communicator::kScopeName)) {
    fail(ErrorCode::kFailedPrecondition,
         "another Fleet is training in this scope; call minimize under a ScopeGuard of its own");
  }
  fleet.communicator = std::make_shared<Communicator>(fleet.job, fleet.role.current_id,
                                                      fleet.placement, fleet.cancellation);
  ScopeAccess::local(fleet.scope, Communicator::kScopeName)->resource = fleet.communicator;
  fleet.stage = Stage::kInitRole;
  refresh_dense_parameters(fleet);
}

void Fleet::barrier_worker() {
  state_->expect(Role::kWorker, Stage::kInitRole, "barrier_worker");
  if (state_->is_alone()) return;
  state_->communicator->barrier();
  refresh_dense_parameters(*state_);
}

std::vector<Tensor> Fleet::all_gather(const Tensor& own) {
  state_->expect(Role::kWorker, Stage::kInitRole, "all_gather");
  if (!own.defined()) fail_argument("all_gather was given a tensor with no value");
  Tensor plain = own;
  plain.set_offsets({});
  return state_->is_alone() ? std::vector{plain} : state_->communicator->all_gather(plain);
}

void Fleet::save_inference_model(const std::filesystem::path& folder,
                                 const std::vector<Variable>& feeds,
                                 const std::vector<Variable>& targets,
                                 const std::map<std::string, std::string>& metadata) {
  state_->expect(Role::kWorker, Stage::kInitRole, "save_inference_model");
  flotilla::save_inference_model(folder, feeds, targets, {state_->scope, metadata});
}

void Fleet::stop_worker() {
  state_->expect(Role::kWorker, Stage::kInitRole, "stop_worker");
  if (!state_->is_alone()) refresh_dense_parameters(*state_);
  leave(*state_);
  if (!state_->is_alone()) state_->communicator->stop();
}

void Fleet::abort_worker(const std::string& reason) {
  if (state_->stage != Stage::kInitRole || state_->role.role != Role::kWorker) return;
  leave(*state_);
  if (!state_->is_alone()) state_->communicator->abort(reason);
}

void Fleet::cancel() { state_->cancellation->request(); }

}  // namespace flotilla
