#pragma once

#include <filesystem>

#include "flotilla/fleet/transpiler/transpiler.h"
#include "flotilla/trainer/checkpoint/checkpointer.h"
#include "flotilla/trainer/parameters/session.h"

namespace flotilla {

// A trainer's programs and scopes, and its membership of the job. With no servers it is the whole
// job.
class Worker {
 public:
  // Program i is to run in scopes[i].
  Worker(JobPlan plan, int rank, std::vector<Scope> scopes);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  const std::vector<ProgramPair>& programs() const { return programs_; }

  // The scope of the program that has this variable, as the layers made it or in a clone.
  Scope scope_of(const Variable& variable, const std::vector<Program>& originals) const;

  // Runs whatever of the startup programs has not been run, and waits for the servers.
  void join(const std::shared_ptr<Cancellation>& cancellation,
            const std::optional<CheckpointOptions>& checkpoints = {});

  std::optional<Position> resume(const ResumeOptions& options);
  void set_position(const Position& position);
  void save_checkpoint(const Position& position);

  void barrier();
  std::vector<Tensor> all_gather(const Tensor& own);
  std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank);
  void shrink(const ShrinkOptions& options);
  std::map<std::string, int64_t> table_sizes() const;

  void save_persistables(const std::filesystem::path& folder) const;

  // Loads the variables that the servers do not hold.
  void load_persistables(const std::filesystem::path& folder) const;

  void stop();

  // It does nothing unless the trainer has joined and not left.
  void abort(const std::string& reason);

 private:
  void connect(const std::shared_ptr<Cancellation>& cancellation);
  void begin_checkpoints(const CheckpointOptions& options,
                         const std::shared_ptr<Cancellation>& cancellation);
  std::map<std::string, Scope> table_scopes() const;
  void share_stored_values() const;
  void refresh_dense_parameters() const;
  std::shared_ptr<Session> leave();

  JobPlan plan_;
  int rank_;
  std::vector<Scope> scopes_;
  std::vector<ProgramPair> programs_;
  std::shared_ptr<StepCount> steps_ = std::make_shared<StepCount>();
  int64_t shrinks_ = 0;
  std::shared_ptr<Session> session_;
  std::unique_ptr<Checkpointer> checkpointer_;
  std::vector<std::pair<Scope, std::shared_ptr<RemoteScope>>>
      remotes_;  // One for each distinct scope.
};

}  // namespace flotilla
