#include "flotilla/fleet/core/worker.h"

#include <algorithm>

#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/trainer/saving/variable_records.h"

namespace flotilla {
namespace {

// Ops that only add to a variable, as optimizer state does to a table, can safely run again.
void complete_startup(const Program& startup, const Scope& scope) {
  const Program rest = startup.clone();
  std::erase_if(ProgramAccess::edit(rest).blocks.front().ops, [&](const OpDesc& op) {
    return std::ranges::any_of(all_outputs(op), [&](const std::string& name) {
      const std::shared_ptr<Value> value = ScopeAccess::find(scope, name);
      return value && (value->table || value->tensor.defined()) && op.type != "add_table_state";
    });
  });
  Executor(CPUPlace(), scope).run(rest);
}

}  // namespace

Worker::Worker(JobPlan plan, int rank, std::vector<Scope> scopes)
    : plan_(std::move(plan)),
      rank_(rank),
      scopes_(std::move(scopes)),
      programs_(trainer_programs(plan_, rank)) {
  if (trains_locally(plan_)) share_stored_values();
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

void Worker::join(const std::shared_ptr<Cancellation>& cancellation,
                  const std::optional<CheckpointOptions>& checkpoints) {
  for (size_t i = 0; i < scopes_.size(); ++i) {
    if (RemoteScope::of(scopes_[i])) {
      fail(ErrorCode::kFailedPrecondition,
           "another job is training in this scope; give each a scope of its own");
    }
    complete_startup(programs_[i].startup, scopes_[i]);
    attach_resource(scopes_[i], steps_);
  }
  plan_.job.set_checkpoints(checkpoints);
  if (plan_.job.server_count() != 0) connect(cancellation);
  if (checkpoints) begin_checkpoints(*checkpoints, cancellation);
}

void Worker::connect(const std::shared_ptr<Cancellation>& cancellation) {
  const DistributedStrategy& strategy = plan_.strategy;
  session_ = std::make_shared<Session>(plan_.job, rank_, cancellation, [&](Communicator& servers) {
    if (strategy.mode == Mode::kAsync) return make_async_exchange(servers, strategy.merge_steps);
    if (strategy.mode == Mode::kGeo) return make_geo_exchange(servers, strategy.geo_steps, scopes_);
    return std::make_unique<StepExchange>(servers);
  });
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const auto is_this_scope = [&](const auto& entry) { return entry.first == scopes_[i]; };
    if (std::ranges::none_of(remotes_, is_this_scope)) {
      attach_resource(scopes_[i],
                      remotes_.emplace_back(scopes_[i], std::make_shared<RemoteScope>()).second);
    }
    RemoteScope& remote = *RemoteScope::of(scopes_[i]);
    remote.session = session_;
    for (const std::string& name : shared_names(plan_.updating[i].main))
      remote.placement.emplace(name, plan_.placement.at(name));
  }
  refresh_dense_parameters();
}

// What servers would hold is stored by its name alone, so a lone process and a cluster can swap.
void Worker::begin_checkpoints(const CheckpointOptions& options,
                               const std::shared_ptr<Cancellation>& cancellation) {
  Checkpointer::Trainer trainer{
      plan_.job.trainer_count, plan_.job.allows_rejoining, steps_, cancellation, {}};
  Partition alone;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const NameSet shared = shared_names((session_ ? plan_.updating : plan_.local)[i].main);
    for (const auto& [name, placed] : held_whole(global_block_of(plan_.local[i].main))) {
      if (!shared.contains(name)) {
        trainer.variables[fmt::format("{}/{}", i, name)] =
            ScopeAccess::find_or_create(scopes_[i], name);
      } else if (!session_ && alone.placement.emplace(name, placed).second) {
        ScopeAccess::bind(alone.scope, name, ScopeAccess::find_or_create(scopes_[i], name));
      }
    }
  }
  checkpointer_ = std::make_unique<Checkpointer>(
      options, std::move(trainer),
      session_ ? make_remote_site(*session_) : make_local_site(options, std::move(alone), [this] {
        return steps_->steps + shrinks_;
      }));
  if (session_)
    session_->servers().before_each_collective([this] { checkpointer_->send_position(); });
}

std::optional<Position> Worker::resume(const ResumeOptions& options) {
  if (!checkpointer_) return std::nullopt;
  std::optional<Position> position = checkpointer_->resume(options);
  if (session_) refresh_dense_parameters();
  return position;
}

void Worker::set_position(const Position& position) {
  if (checkpointer_) checkpointer_->set_position(position);
}

void Worker::save_checkpoint(const Position& position) {
  barrier();
  if (checkpointer_) checkpointer_->save(position);
}

void Worker::barrier() {
  if (!session_) return;
  session_->flushed().barrier();
  refresh_dense_parameters();
}

std::vector<Tensor> Worker::all_gather(const Tensor& own) {
  return session_ ? session_->flushed().all_gather(own) : std::vector{own};
}

std::vector<Tensor> Worker::all_to_all(std::vector<Tensor> for_each_rank) {
  if (!session_) return for_each_rank;
  return session_->flushed().all_to_all(std::move(for_each_rank));
}

void Worker::shrink(const ShrinkOptions& options) {
  check_shrink(options);
  if (session_) session_->flushed().shrink(options);
  if (checkpointer_) checkpointer_->send_position();
  ++shrinks_;
  if (!trains_locally(plan_)) return;
  for (const auto& [name, scope] : table_scopes()) table_in(scope, name).shrink(options);
}

std::map<std::string, int64_t> Worker::table_sizes() const {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, scope] : table_scopes())
    sizes[name] = session_ ? session_->flushed().table_size(plan_.placement.at(name))
                           : scope.table_size(name);
  return sizes;
}

void Worker::save_persistables(const std::filesystem::path& folder) const {
  std::vector<std::pair<Program, Scope>> sources;
  sources.reserve(scopes_.size());
  for (size_t i = 0; i < scopes_.size(); ++i) sources.emplace_back(plan_.local[i].main, scopes_[i]);
  save_variables(folder, sources);
}

void Worker::load_persistables(const std::filesystem::path& folder) const {
  if (session_ && !session_->servers().job().is_loaded) {
    fail(ErrorCode::kFailedPrecondition,
         "the servers hold the parameters, and started afresh; give {} to their init_server too",
         quote(folder.native()));
  }
  for (size_t i = 0; i < scopes_.size(); ++i) {
    Placement own = held_whole(global_block_of(plan_.local[i].main));
    std::erase_if(own, [&](const auto& entry) { return plan_.placement.contains(entry.first); });
    if (!own.empty()) load_variables(folder, {own, scopes_[i]});
  }
}

void Worker::stop() {
  if (session_) refresh_dense_parameters();
  if (checkpointer_) checkpointer_->leave();
  if (session_) leave()->flushed().stop();
}

void Worker::abort(const std::string& reason) {
  if (session_) leave()->abort(reason);
}

// For each table, the first scope that uses it.
std::map<std::string, Scope> Worker::table_scopes() const {
  std::map<std::string, Scope> homes;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const auto& [name, var] : global_block_of(plan_.local[i].main).vars) {
      if (var.kind == VarKind::kTable) homes.emplace(name, scopes_[i]);
    }
  }
  return homes;
}

// What the servers do for a cluster: in every scope, a shared name stands for one value.
void Worker::share_stored_values() const {
  std::map<std::string, Scope> homes;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const std::string& name : shared_names(plan_.local[i].main)) {
      const Scope& home = homes.emplace(name, scopes_[i]).first->second;
      if (home != scopes_[i])
        ScopeAccess::bind(scopes_[i], name, ScopeAccess::find_or_create(home, name));
    }
  }
}

void Worker::refresh_dense_parameters() const {
  std::vector<DenseRead> reads;
  for (const auto& [scope, remote] : remotes_) {
    for (const auto& [name, placed] : remote->placement) {
      if (placed.var.kind != VarKind::kTensor || !placed.var.is_parameter) continue;
      reads.push_back({&placed, &ScopeAccess::find_or_create(scope, name)->tensor});
    }
  }
  session_->flushed().read(reads);
}

// Any table in the scopes is only a part, so it goes too.
std::shared_ptr<Session> Worker::leave() {
  session_->servers().before_each_collective({});
  checkpointer_.reset();
  for (auto& [scope, remote] : remotes_) {
    detach_resource<RemoteScope>(scope);
    for (const auto& [name, placed] : remote->placement) {
      if (placed.var.kind == VarKind::kTable) scope.erase(name);
    }
  }
  return std::exchange(session_, nullptr);
}

}  // namespace flotilla
