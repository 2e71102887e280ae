#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "flotilla/pserver/client/client.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

struct DenseRead {
  const PlacedParameter* parameter;
  Tensor* value;
};

struct RowsRead {
  const PlacedParameter* table;
  const Tensor* ids;
  Tensor* rows;
  bool absent_is_zero;
};

struct Gradient {
  const PlacedParameter* parameter;
  const Value* value;
};

// What one or more batches of one program have to say to the servers.
struct StepResult {
  int program = 0;
  std::vector<Gradient> gradients = {};  // Sorted by their parameters' names.
  int64_t examples = 1;
  int64_t batches = 1;
  int64_t local_steps = 0;  // Further batches, for which the trainer ran the optimizer itself.
};

// Turns reads and pushes of whole parameters and tables into messages for the servers that hold
// their pieces. Use it from one thread at a time.
class Communicator {
 public:
  // Returns when every server has welcomed this rank.
  Communicator(Job job, int rank, std::shared_ptr<const Cancellation> cancellation);

  const Job& job() const { return client_.job(); }
  Client& client() { return client_; }

  // What numbers the messages. A trainer that rejoins goes on from those of its mark.
  struct Counters {
    int64_t step = 0;
    int64_t pushes = 0;
    int64_t collectives = 0;
  };
  const Counters& counters() const { return counters_; }
  void set_counters(const Counters& counters) { counters_ = counters; }

  void before_each_collective(std::function<void()> action) {
    before_collective_ = std::move(action);
  }

  // One round trip for all of these.
  void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups = {});

  // See SparseTable::page.
  TablePage read_page(const PlacedParameter& table, int shard, int64_t first_row,
                      bool for_training);

  // The number of rows, over all servers.
  int64_t table_size(const PlacedParameter& table);

  // Later reads tell server 0 of this, until a collective. On trainer 0 they bring back the
  // others'.
  void set_progress(int64_t rows, double loss_sum);
  const std::vector<proto::Progress>& progress_by_rank() const { return progress_by_rank_; }

  // Holds the push back, to follow right behind the next `read`.
  void push_later(const StepResult& result);

  // Sends the push that is held back, if there is one.
  void send_held_push();

  void push(const StepResult& result) {
    push_later(result);
    send_held_push();
  }

  // These return when every trainer that has not stopped has made the same call.
  void barrier();
  std::vector<Tensor> all_gather(const Tensor& own);
  std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank);
  void shrink(const ShrinkOptions& options);

  void stop() { client_.stop(); }
  void abort(const std::string& reason) { client_.abort(reason); }

 private:
  // For each server, the positions in a list of ids of those that it owns.
  using Routes = std::vector<std::vector<int64_t>>;

  void route(const Tensor& ids, Routes& routes) const;
  Tensor share_of(const Tensor& rows, const Routes& routes, int server) const;
  proto::Read& read_request(Message& message) const;
  std::vector<Tensor> collective(proto::Collective::Kind kind, std::vector<Tensor> own,
                                 const proto::Collective::Shrink& shrink = {});

  Client client_;
  std::vector<Message> held_push_;
  Counters counters_;
  std::function<void()> before_collective_;
  std::optional<proto::Progress> progress_;
  std::vector<proto::Progress> progress_by_rank_;
  std::vector<Routes> lookup_routes_;  // These two keep their memory between steps.
  Routes push_routes_;
};

}  // namespace flotilla
