#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flotilla/fleet/role_maker.h"
#include "flotilla/fleet/strategy.h"
#include "flotilla/ops/optimizer.h"
#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/runtime/scope.h"
#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

struct FleetState;

enum class ReduceOp { kSum, kMin, kMax };

// Made by Fleet::distributed_optimizer.
class DistributedOptimizer {
 public:
  // Minimizes as the optimizer would, and then makes this process's programs from the loss's
  // program and `startup` (by default the default one). They will run in the current global scope.
  std::vector<ParameterGradient> minimize(const Variable& loss,
                                          std::optional<Program> startup = std::nullopt) const;

  // The same for several losses, each in a program of its own. Program i is to run in scopes[i],
  // and starts from startups[i]; an empty list stands for the default one for all. Parameters of
  // one name, and their optimizer state, are shared, and start as the first program that has them
  // says.
  std::vector<std::vector<ParameterGradient>> minimize(
      const std::vector<Variable>& losses, const std::vector<Scope>& scopes = {},
      const std::vector<Program>& startups = {}) const;

  // The two halves of minimize. In between, gradients may be left out, or dense ones changed with
  // layers.
  std::vector<ParameterGradient> backward(const Variable& loss) const;
  void apply_gradients(const std::vector<ParameterGradient>& gradients,
                       std::optional<Program> startup = std::nullopt) const;
  void apply_gradients(const std::vector<std::vector<ParameterGradient>>& gradients,
                       const std::vector<Scope>& scopes = {},
                       const std::vector<Program>& startups = {}) const;

 private:
  friend class Fleet;
  DistributedOptimizer(std::shared_ptr<FleetState> fleet, Optimizer optimizer,
                       const DistributedStrategy& strategy);

  std::shared_ptr<FleetState> fleet_;
  Optimizer optimizer_;
  DistributedStrategy strategy_;
};

// Drives one process of a job. Every process builds the same model, and calls in this order:
//
//   a server:  init, minimize, init_server, run_server
//   a trainer: init, minimize, init_worker, steps, stop_worker
//
// A trainer's Fleet that is destroyed between init_worker and stop_worker ends the job as failed.
// Only `cancel` and `preempt` may be called while another thread uses the Fleet or runs its
// programs.
class Fleet final : public TrainerGroup, public std::enable_shared_from_this<Fleet> {
 public:
  Fleet();
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet() override;

  void init(const RoleMaker& role_maker = PaddleCloudRoleMaker());

  // Gives the job this id, unless the role maker gave it one. Servers refuse a trainer with another
  // id. Call it between init and minimize.
  void set_default_job_id(const std::string& id);

  bool is_worker() const;
  bool is_server() const;
  bool is_first_worker() const;
  int worker_num() const override;
  int server_num() const;  // 0 in a lone process.
  // Both give the process's index within its own role.
  int worker_index() const override;
  int server_index() const;
  std::vector<std::string> worker_endpoints() const;
  std::vector<std::string> server_endpoints() const;

  // This trainer's run of the list. Runs differ in length by at most one, and may be empty, as a
  // server's always is.
  std::vector<std::string> split_files(const std::vector<std::string>& files) const;

  DistributedOptimizer distributed_optimizer(const Optimizer& optimizer,
                                             const DistributedStrategy& strategy = {}) const;

  // This process's programs, for the loss of this index.
  Program main_program(int index = 0) const;
  Program startup_program(int index = 0) const;

  // The scope that the program of this index runs in.
  Scope scope(int index = 0) const;

  // Turns checkpoints on. Every process calls it, after init and before init_server or init_worker.
  void keep_checkpoints(const CheckpointOptions& options);

  // Gives this server's parameters their initial values, and then any that were saved in `folder`,
  // by any number of servers or by Paddle. See the free load_persistables. It opens the server's
  // port first, so trainers wait for as long as the loading takes.
  void init_server(const std::filesystem::path& folder = {});

  // Returns when every trainer has stopped.
  void run_server();

  // Runs whatever of the startup programs has not been run, and waits for the servers. From then
  // on, every program that runs in the Fleet's scopes, such as a clone for testing, reads the
  // parameters from them. Values that have been set in the scopes go to the servers. In sync mode
  // it also waits for the other trainers.
  void init_worker();

  // Calls `train` for each of the strategy's slices that this process is given, each on a thread
  // and in a global scope of its own, and returns when the whole job is done. `train` is all of a
  // trainer's work, from init_worker to stop_worker, on a Fleet whose worker_index is the slice and
  // whose worker_num is their number. It must call resume, and set_position after every step. When
  // a slice moves, its call ends with an exception, and a call elsewhere goes on from its position.
  // Without slices in the strategy, it just calls `train` with this Fleet. To keep a slice's Fleet
  // beyond its call, take `shared_from_this`.
  void run_slices(const std::function<void(Fleet& slice)>& train);

  // Every trainer calls it once, before its first step. It loads the newest whole checkpoint, and
  // returns this trainer's position in it. Without keep_checkpoints, it and the next three save and
  // load nothing, though a slice that has moved is still given its position.
  std::optional<Position> resume(const ResumeOptions& options = {});

  // Says where this trainer would go on from, given the steps and collective calls that it has
  // made. Call it after every step. When a checkpoint is due, this call fixes its step, and it is
  // written while training goes on.
  void set_position(const Position& position);

  // Waits as barrier_worker does, and then saves a checkpoint at this position.
  void save_checkpoint(const Position& position);

  // Does the same, but returns as soon as the step is fixed.
  void begin_checkpoint(const Position& position);

  // Waits for every trainer that has not stopped, without holding up their remaining steps. The
  // scope then has the newest dense parameters.
  void barrier_worker();
  void barrier() { barrier_worker(); }

  // The same wait. Returns those trainers' tensors in rank order, without offsets.
  std::vector<Tensor> all_gather(const Tensor& own) override;

  // The same wait. Takes one tensor for each rank, and returns those that were meant for this one.
  std::vector<Tensor> all_to_all(const std::vector<Tensor>& for_each_rank) override;

  // The same wait. Combines their tensors, which must be alike, element by element and in rank
  // order.
  Tensor all_reduce(const Tensor& own, ReduceOp op = ReduceOp::kSum);

  // The same wait. Then drops rows from every table, once. All must give the same options.
  void shrink(const ShrinkOptions& options = {});
  void shrink_table(const std::string& name, const ShrinkOptions& options = {});

  // The same wait. Then the rows that these filters keep start their new scores from 0, so that the
  // next delta leaves them out until they have gained more. Call it once they have been saved.
  void mark_saved(const RowFilters& filters);

  // The number of rows in each table, over all servers. The other trainers need not call it.
  std::map<std::string, int64_t> table_sizes();

  // Saves every program's parameters, optimizer state and step counts. The other trainers need not
  // call it, but should be at rest, as after barrier_worker.
  void save_persistables(const std::filesystem::path& folder, const RowFilters& row_filters = {});

  // Loads what this trainer itself holds, which in a lone process is everything. What servers hold
  // is loaded by their init_server, and this throws if that was given no folder.
  void load_persistables(const std::filesystem::path& folder);

  // Waits as barrier_worker does, and then has the running servers and this trainer load the
  // folder, which all of them must see at this path. Every trainer calls it.
  void load_model(const std::filesystem::path& folder);

  // See the free function, though the default scope is that of the targets' program. The other
  // trainers need not call it.
  void save_inference_model(const std::filesystem::path& folder, const std::vector<Variable>& feeds,
                            const std::vector<Variable>& targets, const SaveOptions& options = {});

  // Leaves the job. The others go on without this trainer, whose scope keeps the newest dense
  // parameters but no table. The last trainer to leave saves a checkpoint, if they are kept.
  void stop_worker();

  // Ends the job as failed, and gives the other processes the reason. It does nothing unless this
  // trainer is between init_worker and stop_worker.
  void abort_worker(const std::string& reason);

  // Makes this process's current or next wait for a peer throw kCancelled, which ends the job. The
  // same goes for reading data, on the threads that called init and init_worker.
  void cancel();

  // Asks for a last checkpoint, after which every process throws kPeerLost. This one does so
  // without a checkpoint once the grace has run out. A signal handler may call it.
  void preempt();

 private:
  friend struct FleetState;

  std::vector<Tensor> unrepeated_all_to_all(const std::vector<Tensor>& for_each_rank) override;
  bool repeats_next_collective() const override;

  std::shared_ptr<FleetState> state_;
};

}  // namespace flotilla
