#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "flotilla/pserver/client/client.h"
#include "flotilla/trainer/parameters/grpc/parameter_read.h"

namespace flotilla {

// Turns reads and pushes of whole parameters and tables into messages for the servers that hold
// their pieces. Use it from one thread at a time.
class Communicator {
 public:
  // Returns when every server has welcomed this rank. With `uses_bfloat16`, a step's dense values
  // and gradients travel in that type.
  Communicator(Job job, int rank, std::shared_ptr<const Cancellation> cancellation,
               const ConnectToServers& connect, bool uses_bfloat16);

  const Job& job() const { return client_.job(); }
  Client& client() { return client_; }

  // Returns whether the last answers to a read all came through shared memory.
  bool shares_memory_with_all() const { return shares_memory_with_all_; }

  // These number the messages. A trainer that rejoins goes on from those of its last report.
  struct Counters {
    int64_t step = 0;
    int64_t pushes = 0;
    int64_t collectives = 0;
  };
  const Counters& counters() const { return counters_; }
  void set_counters(const Counters& counters) { counters_ = counters; }

  // Reads all of these in one round trip, with every bit.
  void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups = {});

  // Does so for a step. It builds on `read_ahead` or `read_rows_early` if that asked for the same.
  void read_for_step(std::span<const DenseRead> dense, std::span<const RowsRead> lookups);

  // Starts the next step's read, and returns at once. It writes none of the results. The servers
  // get the same messages in the same order as without it: the read follows the last step's push,
  // and precedes this step's. It does nothing if the servers share memory with this trainer: they
  // answer so soon that the time saved would not be worth the staler values.
  void read_ahead(std::span<const DenseRead> dense, std::span<const RowsRead> lookups);

  // Starts to read the next step's rows, and returns at once. That step's read then brings only
  // those that have changed meanwhile, so its results are what they would have been. This costs the
  // servers a second look-up, so it does nothing unless many rows cross a fast network.
  void read_rows_early(std::span<const RowsRead> lookups);

  // Starts the next step's read of these rows, and returns at once. It does nothing if one of the
  // two calls above has begun on them, or a push is held back.
  void begin_read(std::span<const RowsRead> lookups);

  // See ValueSource.
  void read_shards(const PlacedParameter& table, std::span<const int> shards,
                   TableContents contents, const PageConsumer& use);

  // See ParameterService, and Assign in proto/rpc.proto.
  void assign(const PlacedParameter& variable, const Value& value, bool precedes_resume);
  void load(const std::filesystem::path& folder);

  // Returns the number of rows, over all servers.
  int64_t table_size(const PlacedParameter& table);

  // Until the next collective, each read tells server 0 of this progress. On trainer 0, each read
  // also brings back the other trainers' progress.
  void set_progress(int64_t rows, double loss_sum);
  const std::vector<proto::Progress>& progress_by_rank() const { return progress_by_rank_; }

  // Holds the push back, to follow right behind the next `read`.
  void push_later(const StepResult& result);

  // Sends the push that is held back, if there is one. The next read will see it.
  void send_held_push();

  // With clips, it returns only when every trainer has pushed the step.
  void push(const StepResult& result);

  // These return when every trainer that has not stopped has made the same call.
  void barrier();
  std::vector<Tensor> all_gather(const Tensor& own);
  std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank, bool is_repeatable);
  void sweep(const TableSweep& sweep);

  // See TrainerGroup.
  bool repeats_next_collective() const { return counters_.collectives < past_collectives_; }

 private:
  void read_now(std::span<const DenseRead> dense, std::span<const RowsRead> lookups,
                bool is_for_step);
  void correct_early_rows(const ParameterRead& rows, std::span<const DenseRead> dense,
                          std::span<const RowsRead> lookups);
  std::vector<Message> read_requests(const ParameterRead& read, bool corrects_rows = false) const;
  Answers accept(std::vector<Message> answers);
  void take_all(Answers answers, const ParameterRead& read, std::span<const DenseRead> dense,
                std::span<const RowsRead> lookups);
  void post_held_push();
  void clip(const StepResult& result);
  uint64_t identity_of(const PlacedParameter& variable, const Value& value);
  proto::Read& read_request(Message& message) const;
  std::vector<Tensor> collective(proto::Collective::Kind kind, std::vector<Tensor> own,
                                 const proto::Collective::Shrink& shrink = {});

  Client client_;
  bool uses_bfloat16_;
  std::vector<Message> held_push_;
  bool is_push_due_ = false;  // Whether the read that the held push was to follow has been made.
  std::optional<ParameterRead> ahead_;
  std::optional<ParameterRead> early_rows_;
  bool shares_memory_with_all_ = false;
  size_t streamed_row_bytes_ = 0;  // Of the last whole look-up, the rows that shared no memory.
  Counters counters_;
  int64_t past_collectives_ = 0;  // How many server 0 had completed when this trainer came.
  // How often each value has been set since the last collective or sync step, by its hash.
  std::map<uint64_t, int64_t> assignment_counts_;
  std::optional<proto::Progress> progress_;
  std::vector<proto::Progress> progress_by_rank_;
  IdsByServer owners_{client_.server_count()};  // It keeps its memory between steps.
};

}  // namespace flotilla
