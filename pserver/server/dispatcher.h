#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "flotilla/pserver/checkpoint/coordinator.h"
#include "flotilla/pserver/server/assignments.h"
#include "flotilla/pserver/server/collectives.h"
#include "flotilla/pserver/server/early_rows.h"

namespace flotilla {

// Handles each trainer's requests to one server in the order they were sent, as the policy allows.
// It knows no network, so tests can try any schedule. It is not thread-safe.
class Dispatcher {
 public:
  struct Callbacks {
    std::function<Message(const Message& read)> read;
    std::function<void(int rank, Message)> reply;
    std::function<void(const TableSweep&)> sweep = {};
    std::function<void(const std::string& note)> on_commit = {};
    std::function<void(const Message& assign)> assign = {};
    std::function<void(const proto::Clip&)> clip = {};
    std::function<proto::TablesSaved(const proto::SaveTables&)> save_tables = {};
  };
  struct Checkpoints {
    CheckpointStorage* storage;  // It must outlive the dispatcher.
    bool allows_rejoining;
  };

  Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks,
             std::optional<Checkpoints> checkpoints = std::nullopt);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Takes a request, and does all that becomes possible. Throws if the request breaks the protocol,
  // after which the job cannot go on.
  void receive(int rank, Message request);

  // Notes what has happened to a checkpoint in the background. Call it often.
  void poll() {
    if (coordinator_) coordinator_->poll();
  }

  // Drops the requests of a trainer whose process is gone. Returns whether it may rejoin.
  bool note_loss(int rank);

  // Returns whether the trainer was lost, and no process has resumed in its place.
  bool is_lost(int rank) const { return coordinator_ && coordinator_->is_lost(rank); }

  bool has_stopped(int rank) const { return counts_[rank].stopped; }
  bool all_stopped() const;

  // Returns the ranks that others are waiting for.
  std::vector<int> awaited() const;

 private:
  struct Trainer {
    std::deque<Message> requests;
    proto::Progress progress;
    EarlyRows early_rows;
    bool may_repeat_requests = false;  // It has been lost, so it goes on from an earlier position.
  };

  bool is_paused(int rank) const { return coordinator_ && coordinator_->is_paused(rank); }
  void advance();
  bool settle_step();
  bool advance_checkpoint();
  bool handle_next(int rank);

  // These three return false if the request has to wait.
  bool handle(int rank, Message& request);
  bool handle_checkpoint_request(int rank, Message& request);
  bool take_push(int rank, Message& request);

  void answer_read(int rank, const Message& request);
  void assign(int rank, const Message& request);
  void join_collective(int rank, Message request);
  bool release_collective();
  void reply(int rank, Message answer) const;

  std::unique_ptr<UpdatePolicy> policy_;
  Callbacks callbacks_;
  bool allows_rejoining_;
  std::vector<Trainer> trainers_;
  std::vector<RequestCounts> counts_;
  InactiveRanks inactive_;
  Collectives collectives_;
  Assignments assignments_;
  std::unique_ptr<CheckpointCoordinator> coordinator_;  // It is null without checkpoints.
};

}  // namespace flotilla
