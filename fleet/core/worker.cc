#include "flotilla/fleet/core/worker.h"

#include <algorithm>

#include "flotilla/fleet/core/initial_values.h"
#include "flotilla/trainer/parameters/grpc/grpc_service.h"
#include "flotilla/trainer/saving/saved_file.h"

namespace flotilla {
namespace {

// Makes a name that programs share stand for one value in all their scopes, as it does on servers.
void share_values_by_name(const std::vector<ProgramPair>& programs,
                          const std::vector<Scope>& scopes) {
  std::map<std::string, Scope> first_scopes;
  for (size_t i = 0; i < scopes.size(); ++i) {
    for (const std::string& name : shared_names(programs[i].main)) {
      const Scope& first = first_scopes.emplace(name, scopes[i]).first->second;
      if (first != scopes[i])
        ScopeAccess::bind(scopes[i], name, ScopeAccess::find_or_create(first, name));
    }
  }
}

}  // namespace

Worker::Worker(JobPlan plan, int rank, std::vector<Scope> scopes)
    : plan_(std::move(plan)),
      rank_(rank),
      scopes_(std::move(scopes)),
      programs_(trainer_programs(plan_, rank)) {
  if (trainers_run_optimizer(plan_)) share_values_by_name(plan_.single_machine, scopes_);
}

Worker::~Worker() { abort("it ended without calling stop_worker"); }

Scope Worker::scope_of(const Variable& variable, const std::vector<Program>& originals) const {
  const auto own = std::ranges::find(originals, variable.program());
  if (own != originals.end()) return scopes_[own - originals.begin()];
  const std::vector<Variable> parameters = variable.program().all_parameters();
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const Block block = originals[i].global_block();
    if (std::ranges::all_of(parameters,
                            [&](const Variable& one) { return block.has_var(one.name()); }))
      return scopes_[i];
  }
  return scopes_.front();
}

void Worker::join(const ConnectToServers& connect,
                  const std::shared_ptr<Cancellation>& cancellation,
                  const std::optional<CheckpointOptions>& checkpoints) {
  const std::vector<NameSet> were_set = variables_set_before_joining();
  for (size_t i = 0; i < scopes_.size(); ++i) {
    if (ScopeBinding::of(scopes_[i])) {
      fail(ErrorCode::kFailedPrecondition,
           "another job is training in this scope; give each a scope of its own");
    }
    complete_startup(programs_[i].startup, scopes_[i]);
    attach_resource(scopes_[i], steps_);
  }
  plan_.job = current_job(plan_);
  plan_.job.set_checkpoints(checkpoints);
  service_ = make_service(connect, cancellation);
  bind_scopes();
  hand_over_all(were_set);
  // No sync step may begin before another trainer's initial values are in.
  if (plan_.job.mode == Mode::kSync && plan_.job.trainer_count > 1) service_->barrier();
  refresh_dense_parameters();
  if (checkpoints || plan_.job.has_slices)
    begin_checkpoints(checkpoints.value_or(CheckpointOptions()), cancellation);
}

ParameterService& Worker::service() const {
  if (!service_) fail(ErrorCode::kFailedPrecondition, "this trainer has left its job");
  return *service_;
}

std::optional<Position> Worker::resume(const ResumeOptions& options) {
  if (!checkpointer_) return std::nullopt;
  std::optional<Position> position = checkpointer_->resume(options);
  refresh_dense_parameters();
  return position;
}

void Worker::set_position(const Position& position) {
  if (checkpointer_) checkpointer_->set_position(position);
}

void Worker::save_checkpoint(const Position& position, bool waits) {
  barrier();
  if (checkpointer_) checkpointer_->save(position, waits);
}

void Worker::barrier() {
  service().barrier();
  refresh_dense_parameters();
}

void Worker::sweep(const TableSweep& sweep) {
  if (!sweep.table.empty() && !table_scopes().contains(sweep.table))
    fail_argument("the job has no table named {}", quote(sweep.table));
  if (const auto* options = std::get_if<ShrinkOptions>(&sweep.work)) {
    check_shrink(*options);
  } else {
    check_filter(std::get<RowFilter>(sweep.work));
  }
  service().sweep(sweep);
}

std::map<std::string, int64_t> Worker::table_sizes() const {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, scope] : table_scopes()) sizes[name] = service().table_size(name);
  return sizes;
}

void Worker::save_persistables(const std::filesystem::path& folder,
                               const RowFilters& row_filters) const {
  SavedVariables variables;
  variables.row_filters = row_filters;
  for (size_t i = 0; i < scopes_.size(); ++i)
    variables.add(plan_.single_machine[i].main, scopes_[i]);
  save_training_state(folder, variables);
}

void Worker::load_persistables(const std::filesystem::path& folder) const {
  if (plan_.has_local_server) {
    service().load(std::filesystem::absolute(folder));
  } else {
    service().expect_loaded(folder);
  }
  load_own_values(folder);
}

void Worker::load_model(const std::filesystem::path& folder) {
  barrier();
  load_own_values(folder);
  service().load(std::filesystem::absolute(folder));
  barrier();
}

void Worker::load_own_values(const std::filesystem::path& folder) const {
  for (size_t i = 0; i < scopes_.size(); ++i) {
    Placement own = whole_placement(global_block_of(plan_.single_machine[i].main));
    std::erase_if(own, [&](const auto& entry) { return plan_.placement.contains(entry.first); });
    if (!own.empty()) load_saved_values(folder, {own, scopes_[i]});
  }
}

void Worker::stop() {
  if (!service_) return;
  refresh_dense_parameters();
  if (checkpointer_) checkpointer_->leave();
  detach_service()->stop();
}

void Worker::abort(const std::string& reason) {
  if (service_) detach_service()->abort(reason);
}

// Returns the parameters and optimizer state of all programs, in one scope and by their names
// alone. Servers store them so too, which lets a lone process and a cluster resume each other's
// checkpoints.
Partition Worker::shared_values() const {
  Partition values;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const BlockDesc& block = global_block_of(plan_.single_machine[i].main);
    for (const std::string& name : shared_names(plan_.single_machine[i].main)) {
      if (values.placement.emplace(name, placed_whole(var_in(block, name))).second)
        ScopeAccess::bind(values.scope, name, ScopeAccess::find_or_create(scopes_[i], name));
    }
  }
  return values;
}

TableScopes Worker::table_scopes() const {
  TableScopes tables;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const auto& [name, var] : global_block_of(plan_.single_machine[i].main).vars) {
      if (var.kind == VarKind::kTable) tables.emplace(name, scopes_[i]);
    }
  }
  return tables;
}

// This is the one place that chooses between the two kinds of service.
std::unique_ptr<ParameterService> Worker::make_service(
    const ConnectToServers& connect, std::shared_ptr<Cancellation> cancellation) const {
  if (plan_.job.server_count() == 0)
    return make_in_process_service(shared_values(), table_scopes(), steps_);
  return connect_grpc_service(
      {.job = plan_.job,
       .rank = rank_,
       .connect = connect,
       .placement = plan_.placement,
       .cancellation = std::move(cancellation),
       .steps = steps_,
       .merge_steps = plan_.strategy.merge_steps,
       .geo_steps = plan_.strategy.geo_steps,
       .uses_bfloat16 = plan_.strategy.wire_precision == Precision::kBfloat16,
       .local_copies = trainers_run_optimizer(plan_) ? shared_values() : Partition(),
       .local_tables = trainers_run_optimizer(plan_) ? table_scopes() : TableScopes()});
}

// Binds each scope to those of its variables that the plan has placed outside it.
void Worker::bind_scopes() {
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const std::string& name : service_held_names(plan_, i)) {
      const auto placed = plan_.placement.find(name);
      if (placed == plan_.placement.end()) continue;
      const auto is_this_scope = [&](const auto& entry) { return entry.first == scopes_[i]; };
      if (std::ranges::none_of(bindings_, is_this_scope)) {
        auto binding = std::make_shared<ScopeBinding>();
        binding->service = service_;
        bindings_.emplace_back(scopes_[i], binding);
        attach_resource<ExternalVariables>(scopes_[i], std::move(binding));
      }
      ScopeBinding::of(scopes_[i])->placement.insert(*placed);
    }
  }
}

// Returns, for each program, those of its scope's variables that the servers must be given.
std::vector<NameSet> Worker::variables_set_before_joining() const {
  std::vector<NameSet> were_set(scopes_.size());
  for (size_t i = 0; i < scopes_.size(); ++i) {
    NameSet placed = service_held_names(plan_, i);
    std::erase_if(placed, [&](const std::string& name) { return !plan_.placement.contains(name); });
    // A startup program of any of the programs may have given the value.
    for (const ProgramPair& pair : plan_.updating)
      placed = variables_that_were_set(pair.startup, scopes_[i], placed);
    were_set[i] = std::move(placed);
  }
  return were_set;
}

// Afterwards, only a trainer that runs the optimizer has any use for tables of its own.
void Worker::hand_over_all(const std::vector<NameSet>& names_by_program) const {
  NameSet done;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const std::string& name : names_by_program[i]) {
      if (done.insert(name).second) hand_over(name, scopes_[i], *ScopeBinding::of(scopes_[i]));
    }
  }
  if (!trainers_run_optimizer(plan_)) erase_table_copies();
}

void Worker::erase_table_copies() const {
  for (auto [scope, binding] : bindings_) {
    for (const auto& [name, placed] : binding->placement) {
      if (placed.var.kind == VarKind::kTable) scope.erase(name);
    }
  }
}

void Worker::begin_checkpoints(const CheckpointOptions& options,
                               std::shared_ptr<Cancellation> cancellation) {
  // The servers can repeat only a slice's last sync step. In the other modes, a trainer that
  // rejoins repeats about this much work, which the servers drop.
  constexpr double kSecondsBetweenReports = 0.5;
  Checkpointer::Trainer trainer{std::nullopt, steps_, std::move(cancellation), {}};
  if (plan_.job.allows_rejoining)
    trainer.seconds_between_reports = plan_.job.mode == Mode::kSync ? 0 : kSecondsBetweenReports;
  trainer.logs_progress = rank_ == 0 || plan_.strategy.slices == 0;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const NameSet in_service = service_held_names(plan_, i);
    for (const auto& [name, var] : global_block_of(plan_.single_machine[i].main).vars) {
      if (!var.persistable || in_service.contains(name)) continue;
      trainer.variables[fmt::format("{}/{}", i, name)] =
          ScopeAccess::find_or_create(scopes_[i], name);
    }
  }
  checkpointer_ = std::make_unique<Checkpointer>(options, std::move(trainer), *service_);
}

// Gives the scopes the newest values of the dense parameters that are held outside them.
void Worker::refresh_dense_parameters() const {
  std::vector<DenseRead> reads;
  for (const auto& [scope, binding] : bindings_) {
    for (const auto& [name, placed] : binding->placement) {
      if (placed.var.kind != VarKind::kTensor || !placed.var.is_parameter) continue;
      reads.push_back({&placed, &ScopeAccess::find_or_create(scope, name)->tensor});
    }
  }
  service().read(std::nullopt, reads, {});
}

// A scope's copy of a table that is held outside it has only some of the rows, so it is removed.
std::shared_ptr<ParameterService> Worker::detach_service() {
  checkpointer_.reset();
  erase_table_copies();
  for (const auto& [scope, binding] : bindings_) detach_resource<ExternalVariables>(scope);
  bindings_.clear();
  return std::exchange(service_, nullptr);
}

}  // namespace flotilla
