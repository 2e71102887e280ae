// The seam between a trainer and its parameters. Code above it never asks where they are.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "flotilla/pserver/checkpoint/joint_file.h"
#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/table_sweep.h"
#include "flotilla/trainer/parameters/checkpoint_channel.h"
#include "flotilla/trainer/train_from_dataset.h"

namespace flotilla {

// Asks for a whole dense parameter, to be put in `value`.
struct DenseRead {
  const PlacedParameter* parameter;
  Tensor* value;
};

// Asks for a table's rows of distinct ids, to be put in `rows`.
struct RowsRead {
  const PlacedParameter* table;
  const Tensor* ids;
  Tensor* rows;
  bool absent_is_zero;  // Otherwise an id with no row reads as its initial value.
};

struct Gradient {
  const PlacedParameter* parameter;
  const Value* value;
};

// Scales some of a step's gradients down, so that their joint norm is at most `max_norm`.
struct NormClip {
  std::vector<size_t> gradients;  // Their positions in the StepResult.
  double max_norm;
};

// The gradients of one or more batches of one program.
struct StepResult {
  int program = 0;
  std::vector<Gradient> gradients = {};  // They are sorted by their parameters' names.
  int64_t examples = 1;
  int64_t batches = 1;
  int64_t local_steps = 0;  // Further batches, for which the trainer ran the optimizer itself.

  // These two say how a sync step combines the trainers' gradients.
  bool is_sum = false;               // Whether they are sums over the examples, and not means.
  std::vector<NormClip> clips = {};  // They apply in turn, to the combined gradients.
};

// Gives one trainer its job's parameters, and its meetings with the other trainers. There are two
// kinds: in_process_service.h for a lone process, and grpc/grpc_service.h for a job with servers.
//
// The threads of a ParallelExecutor may call `read` at once. Make other calls from one thread at a
// time. Every call but a step's `read` and `push` first sends what the update mode has kept back.
class ParameterService {
 public:
  virtual ~ParameterService() = default;

  // Reads for a step of this program, or without one, reads the newest values.
  virtual void read(std::optional<int> program, std::span<const DenseRead> dense,
                    std::span<const RowsRead> lookups) = 0;

  // Says, after a step's read, what the next step is expected to read. The service may start on
  // that while this step computes. It writes none of the results.
  virtual void read_ahead(int /*program*/, std::span<const DenseRead> /*dense*/,
                          std::span<const RowsRead> /*lookups*/) {}

  // Says, after a push, that the next step will read these rows. The service may start on that
  // while the trainer does other work. It writes none of the results, and changes none.
  virtual void begin_read(std::span<const RowsRead> /*lookups*/) {}

  // Ends a step, and takes the gradients that its program has not applied itself.
  virtual void push(const StepResult& result) = 0;

  // See ValueSource.
  virtual void read_shards(const PlacedParameter& table, std::span<const int> shards,
                           TableContents contents, const PageConsumer& use) = 0;

  // Returns the folder in which servers can write a JointFile now, if there is one.
  virtual std::optional<std::filesystem::path> joint_folder() { return std::nullopt; }

  // Has the servers write these tables into such a file, whose head is there.
  virtual void write_joint_file(const JointFile& /*file*/, const Names& /*tables*/,
                                TableContents /*contents*/) {}

  // Sets a dense variable to `value.tensor`, or some rows of a table to `value.rows`.
  virtual void assign(const PlacedParameter& variable, const Value& value) = 0;

  // Returns the number of rows in a table.
  virtual int64_t table_size(const std::string& name) = 0;

  // A trainer loads saved values into its own scopes. This throws if the service holds others that
  // were not loaded from `folder` too.
  virtual void expect_loaded(const std::filesystem::path& folder) const = 0;

  // Replaces the values that the service holds outside the trainer's scopes with saved ones.
  virtual void load(const std::filesystem::path& folder) = 0;

  // These collectives return when every trainer that has not stopped has made the same call.
  // TrainerGroup says what it means for one not to be repeatable.
  virtual void barrier() = 0;
  virtual std::vector<Tensor> all_gather(const Tensor& own) = 0;
  virtual std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank, bool is_repeatable) = 0;
  virtual void sweep(const TableSweep& sweep) = 0;

  // See TrainerGroup.
  virtual bool repeats_next_collective() const { return false; }

  // Passes on this trainer's progress without waiting, and returns it with what is known of the
  // others'. PassStep::progress says what that is.
  virtual std::vector<PassProgress> share_progress(const PassProgress& own) = 0;

  // Call it at most once. The channel lasts as long as the service. `before_collective` is called
  // before each collective that a checkpoint must know of, so that the position can be reported.
  virtual CheckpointChannel& open_checkpoints(const CheckpointOptions& options,
                                              std::function<void()> before_collective) = 0;

  // Throws if the job has failed. It sends nothing, and waits for at most a moment.
  virtual void check_peers() {}

  // Leaves the job, which goes on without this trainer.
  virtual void stop() = 0;

  // Ends the job as failed.
  virtual void abort(const std::string& reason) = 0;
};

}  // namespace flotilla
