#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "flotilla/pserver/policy/update_policy.h"
#include "flotilla/runtime/table_options.h"

namespace flotilla {

// Handles each trainer's requests to one server in the order they were sent, as the policy allows,
// and runs the collectives. It knows no network, so tests can try any schedule.
class Dispatcher {
 public:
  struct Callbacks {
    std::function<Message(const Message& read)> read;
    std::function<void(int rank, Message)> reply;
    std::function<void(const ShrinkOptions&)> shrink = {};
  };

  Dispatcher(int trainer_count, std::unique_ptr<UpdatePolicy> policy, Callbacks callbacks);

  // Takes a Read, Push, Collective or Stop, and does all that becomes possible. Throws if the
  // request breaks the protocol, after which the job cannot go on.
  void receive(int rank, Message request);

  bool has_stopped(int rank) const { return trainers_[rank].stopped; }
  bool all_stopped() const;

  // The ranks that others are waiting for.
  std::vector<int> awaited() const;

 private:
  struct Trainer {
    std::deque<Message> requests;
    Message collective;  // The one it is waiting in, or empty.
    bool stopped = false;
    proto::Progress progress;
  };

  bool handle_next(int rank);
  void answer_read(int rank, const Message& request);
  Message release_for(int rank, int64_t clock) const;
  void join_collective(int rank, Message request);
  bool release_collective();

  std::unique_ptr<UpdatePolicy> policy_;
  Callbacks callbacks_;
  std::vector<Trainer> trainers_;
  AwayRanks away_;
  int64_t collective_number_ = 0;
  std::optional<int> first_arrival_;  // At the collective being gathered.
};

}  // namespace flotilla
