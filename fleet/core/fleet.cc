#include "flotilla/fleet/fleet.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/fleet/core/hosting.h"
#include "flotilla/fleet/core/slices.h"
#include "flotilla/runtime/base/share.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/saving/saved_file.h"

namespace flotilla {
namespace {

using Stage = FleetState::Stage;

const RoleOptions& role_for(const FleetState& fleet, std::string_view call) {
  fleet.expect_reached(Stage::kInit, call);
  return fleet.role;
}

const ProgramPair& programs_for(const FleetState& fleet, int index, std::string_view call) {
  fleet.expect_reached(Stage::kMinimize, call);
  if (index < 0 || index >= std::ssize(fleet.programs)) {
    fail_argument("{} was given the index {}, but minimize was given {} losses", call, index,
                  fleet.programs.size());
  }
  return fleet.programs[index];
}

Worker& joined_worker(const FleetState& fleet, std::string_view call) {
  fleet.expect(Role::kWorker, Stage::kInitRole, call);
  return *fleet.worker;
}

Tensor without_offsets(Tensor tensor) {
  if (!tensor.defined()) fail_argument("a collective was given a tensor with no value");
  tensor.set_offsets({});
  return tensor;
}

// A NaN wins, so that it is noticed. Whole numbers wrap.
template <typename T>
T combined(ReduceOp op, T a, T b) {
  if (op != ReduceOp::kSum) return std::isnan(b) || (op == ReduceOp::kMin ? b < a : b > a) ? b : a;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

}  // namespace

Fleet::Fleet() : state_(std::make_shared<FleetState>()) { reserve_standard_descriptors(); }

Fleet::~Fleet() {
  abort_worker(std::uncaught_exceptions() != 0
                   ? "it was ended by an exception, which its own log should show"
                   : "it ended without calling stop_worker");
}

void Fleet::init(const RoleMaker& role_maker) {
  state_->expect_stage(Stage::kNew, "init");
  state_->role = role_maker.options_;
  state_->port = role_maker.reserved_port_;
  state_->stage = Stage::kInit;
  Cancellation::set_for_this_thread(state_->cancellation);
}

void Fleet::set_default_job_id(const std::string& id) {
  state_->expect_stage(Stage::kInit, "set_default_job_id");
  if (state_->role.job_id.empty()) state_->role.job_id = id;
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
  const Share share{role.current_id, role.worker_num};
  return {files.begin() + share.begin(std::ssize(files)),
          files.begin() + share.end(std::ssize(files))};
}

DistributedOptimizer Fleet::distributed_optimizer(const Optimizer& optimizer,
                                                  const DistributedStrategy& strategy) const {
  state_->expect_stage(Stage::kInit, "distributed_optimizer");
  return {state_, optimizer, strategy};
}

Program Fleet::main_program(int index) const {
  return programs_for(*state_, index, "main_program").main;
}

Program Fleet::startup_program(int index) const {
  return programs_for(*state_, index, "startup_program").startup;
}

void Fleet::keep_checkpoints(const CheckpointOptions& options) {
  state_->expect_reached(Stage::kInit, "keep_checkpoints");
  if (state_->stage != Stage::kInit) state_->expect_stage(Stage::kMinimize, "keep_checkpoints");
  check_checkpoint_options(options);
  state_->checkpoints = options;
}

void Fleet::init_server(const std::filesystem::path& folder) {
  state_->expect(Role::kServer, Stage::kMinimize, "init_server");
  // A bootstrap may have opened the port.
  std::shared_ptr<ServerPort> port = std::move(state_->server_port);
  if (!port)
    port = std::make_shared<ServerPort>(state_->server_plan.job, server_index(),
                                        *state_->cancellation);
  // The programs are made again, because they hold seeds that may have been set since minimize.
  std::ranges::fill(state_->programs, server_programs(state_->server_plan, server_index()));
  Executor(CPUPlace(), state_->server_partition.scope).run(startup_program());
  if (!folder.empty()) {
    load_saved_values(folder, state_->server_partition, Verification::kWhileLoading);
    state_->is_loaded = true;
  }
  state_->server_port = std::move(port);
  state_->stage = Stage::kInitRole;
}

void Fleet::run_server() {
  state_->expect(Role::kServer, Stage::kInitRole, "run_server");
  state_->stage = Stage::kEnd;
  auto options = std::make_shared<ServerOptions>();
  options->cancellation = state_->cancellation;
  options->port = std::move(state_->server_port);
  options->is_loaded = state_->is_loaded;
  options->trainer_endpoints = state_->role.worker_endpoints;
  const JobPlan& plan = state_->server_plan;
  options->files =
      partition_files(plan, server_index(), state_->server_partition.scope, state_->checkpoints);
  if (state_->has_views(plan.job)) return host_as_member(plan, server_index(), *options);
  const Scope scope = state_->server_partition.scope.new_scope();
  attach_resource(scope, std::move(options));
  Executor(CPUPlace(), scope).run(main_program());
}

void Fleet::init_worker() {
  state_->expect(Role::kWorker, Stage::kMinimize, "init_worker");
  Cancellation::set_for_this_thread(state_->cancellation);
  state_->worker->join(state_->links_to_servers(), state_->cancellation, state_->checkpoints);
  state_->stage = Stage::kInitRole;
}

void Fleet::run_slices(const std::function<void(Fleet& slice)>& train) {
  state_->expect(Role::kWorker, Stage::kMinimize, "run_slices");
  const JobPlan& plan = state_->worker->plan();
  if (state_->slice_links || (!plan.job.has_slices && !plan.has_local_server)) return train(*this);
  state_->stage = Stage::kEnd;
  const absl::Cleanup end_job = [this] { state_->cancellation->end_job(); };
  (plan.has_local_server ? run_all_slices : run_given_slices)(*state_, train);
}

Scope Fleet::scope(int index) const {
  programs_for(*state_, index, "scope");
  return state_->worker ? state_->worker->scopes()[index] : state_->server_partition.scope;
}

std::optional<Position> Fleet::resume(const ResumeOptions& options) {
  return joined_worker(*state_, "resume").resume(options);
}

void Fleet::set_position(const Position& position) {
  joined_worker(*state_, "set_position").set_position(position);
  state_->cancellation->check();
}

void Fleet::save_checkpoint(const Position& position) {
  joined_worker(*state_, "save_checkpoint").save_checkpoint(position);
}

void Fleet::begin_checkpoint(const Position& position) {
  joined_worker(*state_, "begin_checkpoint").save_checkpoint(position, /*waits=*/false);
}

void Fleet::barrier_worker() { joined_worker(*state_, "barrier_worker").barrier(); }

std::vector<Tensor> Fleet::all_gather(const Tensor& own) {
  Worker& worker = joined_worker(*state_, "all_gather");
  return worker.service().all_gather(without_offsets(own));
}

std::vector<Tensor> Fleet::all_to_all(const std::vector<Tensor>& for_each_rank) {
  Worker& worker = joined_worker(*state_, "all_to_all");
  if (std::ssize(for_each_rank) != worker_num())
    fail_argument("all_to_all was given {} tensors for {} trainers", for_each_rank.size(),
                  worker_num());
  std::vector<Tensor> tensors(for_each_rank.size());
  std::ranges::transform(for_each_rank, tensors.begin(), without_offsets);
  return worker.service().all_to_all(std::move(tensors), /*is_repeatable=*/true);
}

std::vector<Tensor> Fleet::unrepeated_all_to_all(const std::vector<Tensor>& for_each_rank) {
  Worker& worker = joined_worker(*state_, "unrepeated_all_to_all");
  return worker.service().all_to_all(for_each_rank, /*is_repeatable=*/false);
}

bool Fleet::repeats_next_collective() const {
  return joined_worker(*state_, "all_gather").service().repeats_next_collective();
}

void Fleet::shrink(const ShrinkOptions& options) {
  joined_worker(*state_, "shrink").sweep({options});
}

void Fleet::shrink_table(const std::string& name, const ShrinkOptions& options) {
  if (name.empty()) fail_argument("shrink_table needs a table's name");
  joined_worker(*state_, "shrink_table").sweep({options, name});
}

void Fleet::mark_saved(const RowFilters& filters) {
  for (const auto& [name, filter] : filters)
    joined_worker(*state_, "mark_saved").sweep({filter, name});
}

std::map<std::string, int64_t> Fleet::table_sizes() {
  return joined_worker(*state_, "table_sizes").table_sizes();
}

Tensor Fleet::all_reduce(const Tensor& own, ReduceOp op) {
  joined_worker(*state_, "all_reduce");
  const std::vector<Tensor> all = all_gather(own);
  Tensor result = all.at(0);
  for (const Tensor& other : std::span(all).subspan(1)) {
    expect_tensor(other, result.dtype(), result.shape(), "each trainer's tensor for all_reduce");
    with_any_type(result.dtype(), [&]<typename T>(T) {
      const T* next = data<T>(other);
      for (T& element : result.mutable_values<T>()) element = combined(op, element, *next++);
    });
  }
  return result;
}

void Fleet::save_persistables(const std::filesystem::path& folder, const RowFilters& row_filters) {
  joined_worker(*state_, "save_persistables").save_persistables(folder, row_filters);
}

void Fleet::load_persistables(const std::filesystem::path& folder) {
  joined_worker(*state_, "load_persistables").load_persistables(folder);
}

void Fleet::load_model(const std::filesystem::path& folder) {
  joined_worker(*state_, "load_model").load_model(folder);
}

void Fleet::save_inference_model(const std::filesystem::path& folder,
                                 const std::vector<Variable>& feeds,
                                 const std::vector<Variable>& targets, const SaveOptions& options) {
  const Worker& worker = joined_worker(*state_, "save_inference_model");
  SaveOptions with_scope = options;
  if (!with_scope.scope && !targets.empty())
    with_scope.scope = worker.scope_of(targets.front(), state_->originals);
  flotilla::save_inference_model(folder, feeds, targets, with_scope);
}

void Fleet::stop_worker() {
  joined_worker(*state_, "stop_worker").stop();
  // The slices of a lone process share one cancellation.
  if (!state_->slice_links) state_->cancellation->end_job();
  state_->has_stopped = true;
  state_->stage = Stage::kEnd;
}

void Fleet::abort_worker(const std::string& reason) {
  if (state_->stage != Stage::kInitRole || !state_->worker) return;
  state_->stage = Stage::kEnd;
  if (!state_->slice_links) state_->cancellation->end_job();
  state_->worker->abort(reason);
}

void Fleet::cancel() { state_->cancellation->request(); }

void Fleet::preempt() { state_->cancellation->preempt(); }

}  // namespace flotilla
