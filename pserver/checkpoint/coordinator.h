#pragma once

#include <functional>
#include <optional>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/policy/update_policy.h"

namespace flotilla {

// What a server has handled of one trainer's requests.
struct RequestCounts {
  int64_t pushes = 0;
  int64_t collectives = 0;
  bool stopped = false;
};

// Keeps the trainers' marks, and on server 0 finds the moments at which they and the parameters
// make one consistent cut. It knows neither the network nor the disk.
class CheckpointCoordinator {
 public:
  struct Callbacks {
    std::function<void()> begin;
    // Returns a line for the log.
    std::function<std::string(std::vector<proto::CheckpointPart>, std::vector<SavedPosition>)>
        commit;
  };
  using Reply = std::function<void(int rank, Message)>;

  CheckpointCoordinator(const std::vector<RequestCounts>& standings, Callbacks callbacks,
                        Reply reply);

  void take_mark(int rank, Message mark);
  const Message& mark_of(int rank) const { return trainers_[rank].mark; }

  void pause(int rank, proto::Pause::Reason reason);

  // With an empty part it gives this try up, and those who require a checkpoint wait for the next.
  // It throws kPeerLost once a pre-empted job has saved, or has lost a trainer and cannot.
  void commit(int rank, const proto::Commit& request);

  // The tables were changed in this collective.
  void note_shrink(int64_t collective);

  // Starts a checkpoint, or lets go those who would wait for one in vain. Returns whether it did.
  bool settle(const AwayRanks& away, const UpdatePolicy& policy);

  // For a trainer that is lost. Returns whether the job can go on until it is back.
  bool forget(int rank);

  bool is_paused(int rank) const { return trainers_[rank].pause.has_value(); }
  bool is_present(int rank) const { return trainers_[rank].is_present; }
  bool any_paused() const;

  // While a checkpoint is being written, only its leader's requests may be handled.
  bool holds_back(int rank) const { return leader_ && leader_ != rank; }

  void add_news(proto::CheckpointNews& news) const;

 private:
  struct Trainer {
    Message mark;
    std::optional<proto::Pause::Reason> pause;
    bool is_present = false;  // It has sent a mark since it last joined.
    bool is_leaving = false;
  };

  int count() const { return static_cast<int>(trainers_.size()); }
  bool can_postpone(int rank) const;
  bool has_changed() const;
  bool is_given_up(int rank) const;
  bool is_catching_up(int rank) const;
  std::optional<std::string> reason_against_cut() const;
  void cut();
  bool appoint_leader();
  void unpause(int rank, proto::Unpaused::Outcome outcome, const std::string& note = {});
  void unpause_all(proto::Unpaused::Outcome outcome, const std::string& note = {});

  const std::vector<RequestCounts>& standings_;
  Callbacks callbacks_;
  Reply reply_;
  std::vector<Trainer> trainers_;
  std::vector<int64_t> saved_pushes_;
  bool is_wanted_ = false;
  bool is_last_ = false;
  std::optional<int64_t> last_shrink_;
  bool has_unsaved_shrink_ = false;
  proto::Save save_;  // The one under way, or else the last.
  std::vector<SavedPosition> positions_;
  std::optional<int> leader_;
  int64_t saved_ = 0;
};

}  // namespace flotilla
