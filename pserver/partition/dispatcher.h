#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "flotilla/pserver/checkpoint/coordinator.h"
#include "flotilla/pserver/partition/assignments.h"
#include "flotilla/pserver/partition/collectives.h"
#include "flotilla/pserver/partition/early_rows.h"
#include "flotilla/pserver/partition/step_reads.h"

namespace flotilla {

// Handles each trainer's requests to one partition in the order they were sent, as the policy
// allows. In a job with replicas, the primary's dispatcher records each request that changes its
// state, and the others replay those.
//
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
    // It is given each entry of the log, just before that takes effect.
    std::function<void(int rank, const Message& entry)> record = {};
  };
  struct Checkpoints {
    CheckpointStorage* storage;  // It must outlive the dispatcher.
    bool allows_rejoining;
    bool has_slices = false;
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

  // In a job with views, these two say what a new view means for a rank. The first does nothing
  // unless the term is newer. A Stop with a Route is only answered, and stops nobody.
  void begin_term(int rank, int64_t term);
  void stop(int rank);
  int64_t term_of(int rank) const { return trainers_[rank].term; }

  // Applies an entry of the primary's log.
  void replay(int rank, Message entry);

  // Call it on a primary for each new view. The numbers are those of the views in which it became
  // the primary, and in which any partition last got a new one.
  void note_primaries(int64_t own_since, int64_t latest_since);

  // These make and take a DispatcherState message. It can be made only between two steps, and once
  // every trainer has resumed.
  bool can_be_copied() const;
  Message state() const;
  void restore(const Message& state);

  bool is_lockstep() const { return policy_->is_lockstep(); }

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

    // The rest is for a job with views.
    int64_t term = 1;
    int64_t sequence = 0;     // That of the term's last request in the log.
    int fruitless_terms = 0;  // How many have ended since its last new push or collective.
    Message released;         // The answer to its last collective, until it is known to have that.
    StepReads step_reads;
  };

  bool is_paused(int rank) const { return coordinator_ && coordinator_->is_paused(rank); }
  void advance();
  void settle();
  bool advance_checkpoint();
  bool handle_next(int rank);

  void record(int rank, const Message& entry);
  bool answer_repeat(int rank, const Message& request);
  bool admits(int rank, int64_t step) const;
  bool is_past(int64_t step) const { return step < policy_->applied_steps(); }
  void expect_values_of(int rank, int64_t step) const;

  // These three return false if the request has to wait.
  bool handle(int rank, Message& request);
  bool handle_checkpoint_request(int rank, Message& request);
  bool take_push(int rank, Message& request);

  void answer_read(int rank, const Message& request);
  Message read_for_step(int rank, const Message& request);
  void assign(int rank, const Message& request);
  void join_collective(int rank, Message request);
  void release_collective();
  void reply(int rank, Message answer) const;

  std::unique_ptr<UpdatePolicy> policy_;
  Callbacks callbacks_;
  bool allows_rejoining_;
  bool has_slices_;
  std::vector<Trainer> trainers_;
  std::vector<RequestCounts> counts_;
  InactiveRanks inactive_;
  Collectives collectives_;
  Assignments assignments_;
  std::unique_ptr<CheckpointCoordinator> coordinator_;  // It is null without checkpoints.
};

}  // namespace flotilla
