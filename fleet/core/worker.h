#pragma once

#include <filesystem>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/pserver/client/server_links.h"
#include "flotilla/trainer/checkpoint/checkpointer.h"
#include "flotilla/trainer/parameters/in_process_service.h"
#include "flotilla/trainer/parameters/scope_binding.h"

namespace flotilla {

// One trainer: its programs, their scopes, and its ParameterService. Fleet checks the order of the
// calls, and documents those that it has too.
class Worker {
 public:
  // Program i is to run in scopes[i].
  Worker(JobPlan plan, int rank, std::vector<Scope> scopes);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  const JobPlan& plan() const { return plan_; }
  const std::vector<Scope>& scopes() const { return scopes_; }
  const std::vector<ProgramPair>& programs() const { return programs_; }

  // Returns the scope of the program that has this variable, as the layers made it or in a clone.
  Scope scope_of(const Variable& variable, const std::vector<Program>& originals) const;

  // Runs whatever of the startup programs has not been run, and starts the service. The calls below
  // are for the time between this and `stop` or `abort`.
  void join(const ConnectToServers& connect, const std::shared_ptr<Cancellation>& cancellation,
            const std::optional<CheckpointOptions>& checkpoints = {});

  ParameterService& service() const;

  std::optional<Position> resume(const ResumeOptions& options);
  void set_position(const Position& position);
  void save_checkpoint(const Position& position, bool waits = true);
  bool has_rejoined() const { return checkpointer_ && checkpointer_->has_rejoined(); }
  bool is_preempted() const { return checkpointer_ && checkpointer_->is_preempted(); }

  void barrier();
  void sweep(const TableSweep& sweep);
  std::map<std::string, int64_t> table_sizes() const;

  void save_persistables(const std::filesystem::path& folder, const RowFilters& row_filters) const;
  void load_persistables(const std::filesystem::path& folder) const;
  void load_model(const std::filesystem::path& folder);

  void stop();

  // It does nothing unless the trainer has joined and not left.
  void abort(const std::string& reason);

 private:
  void load_own_values(const std::filesystem::path& folder) const;
  Partition shared_values() const;
  TableScopes table_scopes() const;
  std::unique_ptr<ParameterService> make_service(const ConnectToServers& connect,
                                                 std::shared_ptr<Cancellation> cancellation) const;
  void bind_scopes();
  std::vector<NameSet> variables_set_before_joining() const;
  void hand_over_all(const std::vector<NameSet>& names_by_program) const;
  void erase_table_copies() const;
  void begin_checkpoints(const CheckpointOptions& options,
                         std::shared_ptr<Cancellation> cancellation);
  void refresh_dense_parameters() const;
  std::shared_ptr<ParameterService> detach_service();

  JobPlan plan_;
  int rank_;
  std::vector<Scope> scopes_;
  std::vector<ProgramPair> programs_;
  std::shared_ptr<StepCount> steps_ = std::make_shared<StepCount>();
  std::shared_ptr<ParameterService> service_;
  std::unique_ptr<Checkpointer> checkpointer_;  // It is null without checkpoints or slices.
  // There is one for each distinct scope that has variables outside it.
  std::vector<std::pair<Scope, std::shared_ptr<ScopeBinding>>> bindings_;
};

}  // namespace flotilla
