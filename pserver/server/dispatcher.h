#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "flotilla/pserver/checkpoint/coordinator.h"
#include "flotilla/pserver/server/collectives.h"

namespace flotilla {

// Handles each trainer's requests to one server in the order they were sent, as the policy allows.
// It knows no network, so tests can try any schedule.
class Dispatcher {
 public:
  struct Checkpointing {
    std::function<Message(int rank, const Message& claim_or_load)> restore;
    std::function<proto::CheckpointPart()> write;
    CheckpointCoordinator::Callbacks coordinate;
    bool allows_rejoining = false;
  };
  struct Callbacks {
    std::function<Message(const Message& read)> read;
    std::function<void(int rank, Message)> reply;
    std::function<void(const ShrinkOptions&)> shrink = {};
    std::optional<Checkpointing> checkpoints = {};
  };

  Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Takes a request, and does all that becomes possible. Throws if the request breaks the protocol,
  // after which the job cannot go on.
  void receive(int rank, Message request);

  // Drops what a lost trainer was waiting for. Returns whether it may come back.
  bool forget(int rank);

  // Whether it was lost, and has not resumed since.
  bool is_returning(int rank) const { return trainers_[rank].was_lost && !cuts_.is_present(rank); }

  bool has_stopped(int rank) const { return standings_[rank].stopped; }
  bool all_stopped() const;

  // The ranks that others are waiting for.
  std::vector<int> awaited() const;

 private:
  struct Trainer {
    std::deque<Message> requests;
    proto::Progress progress;
    bool was_lost = false;
  };

  void advance();
  bool handle_next(int rank);
  bool handle(int rank, Message& request);
  bool handle_checkpointing(int rank, Message& request);
  void reply(int rank, Message answer) const;
  void answer_read(int rank, const Message& request);
  bool take_push(int rank, Message& request);
  void join_collective(int rank, Message request);
  bool release_collective();
  bool write_part(int rank, const proto::Save& save, const Checkpointing& checkpoints);

  std::unique_ptr<UpdatePolicy> policy_;
  Callbacks callbacks_;
  bool allows_rejoining_;
  std::vector<Trainer> trainers_;
  std::vector<RequestCounts> standings_;
  AwayRanks away_;
  Collectives collectives_;
  CheckpointCoordinator cuts_;
  int64_t last_save_ = 0;
  proto::CheckpointPart last_part_;
};

}  // namespace flotilla
