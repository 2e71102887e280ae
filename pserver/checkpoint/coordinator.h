#pragma once

#include <functional>
#include <optional>

#include "flotilla/pserver/checkpoint/state_machine.h"
#include "flotilla/pserver/checkpoint/storage.h"
#include "flotilla/pserver/policy/update_policy.h"

namespace flotilla {

// How many of one trainer's requests a server has handled.
struct RequestCounts {
  int64_t pushes = 0;
  int64_t collectives = 0;
  bool stopped = false;
};

// Runs one partition's side of the checkpoint protocol, on a server or in a lone process. It keeps
// the trainers' reported positions. On partition 0 it also finds a moment at which those positions
// and the parameters agree, and commits the checkpoint of that moment. Training goes on while the
// parts are written, unless a trainer waits for the commit.
//
// It knows no network, and is not thread-safe. Its methods throw kBadData for a request that breaks
// the protocol.
class CheckpointCoordinator {
 public:
  struct Callbacks {
    // Answers a trainer's Pause or Commit.
    std::function<void(int rank, const proto::PauseResult&)> answer;
    // Receives the storage's line for the log after each commit. It may be empty.
    std::function<void(const std::string& note)> on_commit = {};
  };

  // What the update policy says about the current step.
  struct StepState {
    const InactiveRanks& inactive;
    bool has_unapplied_pushes = false;
    std::vector<int> awaited = {};  // The trainers that others need for their next step.
  };

  // The caller keeps `counts` up to date, with one entry for each rank. It and the storage must
  // outlive the coordinator. With `has_slices`, a lost trainer's work is always taken over.
  CheckpointCoordinator(const std::vector<RequestCounts>& counts, CheckpointStorage& storage,
                        Callbacks callbacks, bool has_slices = false);

  // These handle the requests of proto/rpc.proto.
  proto::Candidates claim(const proto::ClaimFolder& request) { return storage_.claim(request); }
  Message load(int rank, const proto::LoadCheckpoint& request);
  void record_position(int rank, Message report);
  void pause(int rank, proto::Pause::Reason reason);

  // Returns nothing if the request must wait until the partition has applied more pushes.
  std::optional<proto::CheckpointPart> write_part(const proto::WritePart& request,
                                                  bool has_unapplied_pushes);

  // If a part is empty, this gives the checkpoint up, and trainers that require one wait for the
  // next. It throws kPeerLost once a pre-empted job has saved, or has lost a trainer and cannot.
  void commit(int rank, const proto::Commit& request);

  // Both this and `commit` throw kIo if a part of a checkpoint that is still wanted has a failure.
  void take_written_parts(const proto::WrittenParts& request);

  // Notes what has been written or committed in the background, and throws if that has failed. Call
  // it often.
  void poll();

  // Begins to write a checkpoint if the trainers are at rest, or releases those that would wait for
  // one in vain. Returns whether it did either. Call it after every change while `any_paused`.
  bool advance(const StepState& step);

  // Notes that the collective of this number has shrunk the tables.
  void note_shrink(int64_t collective);

  // Notes that a trainer's process is gone. Returns whether the job can go on until it is back.
  bool note_loss(int rank);

  // The replicas of a partition share the trainers' positions, and who is lost or has left. A
  // checkpoint that is under way belongs to the primaries, and is given up if one of them changes.
  // Dispatcher explains these four.
  void note_leaving(int rank);
  void note_primaries(int64_t own_since, int64_t latest_since);
  void save(Message& state) const;
  void restore(const Message& state);

  bool has_reported(int rank) const { return report_of(rank).number() != 0; }
  bool has_every_report() const;

  // Lets a lone process go on after a call has thrown. On a server, an error ends the job.
  void abandon_checkpoint();

  bool is_restored() const { return machine_.phase() != Phase::kRestoring; }
  bool has_loaded_a_checkpoint() const { return !storage_.restored_positions().empty(); }
  bool is_lost(int rank) const { return machine_.state_of(rank) == TrainerState::kLost; }
  bool is_paused(int rank) const { return machine_.is_waiting(rank); }
  bool any_paused() const;

  // While the servers take their snapshots, only its leader's requests may be handled.
  bool holds_back(int rank) const { return machine_.is_writing() && rank != leader_; }

  proto::CheckpointStatus status() const;

 private:
  using Phase = CheckpointStateMachine::Phase;
  using Wait = CheckpointStorage::Wait;
  using Event = CheckpointStateMachine::Event;
  using TrainerState = CheckpointStateMachine::TrainerState;
  using TrainerEvent = CheckpointStateMachine::TrainerEvent;

  struct Trainer {
    Message report;                                   // Its last PositionReport.
    proto::Pause::Reason reason = proto::Pause::DUE;  // Why it is paused, if it is.
    int64_t saved_pushes = 0;                         // Its pushes in the last checkpoint.
  };

  // A checkpoint whose snapshots have been taken, and that has yet to be committed.
  struct Begun {
    std::vector<SavedPosition> positions;
    std::optional<int64_t> last_shrink;
    int64_t steps;
    bool is_committing = false;
  };

  int trainer_count() const { return static_cast<int>(trainers_.size()); }
  const proto::PositionReport& report_of(int rank) const;
  void follow_storage();
  void leave(int rank);
  bool has_unsaved_changes() const;
  bool can_postpone(int rank) const;
  bool is_saved_in_absence(int rank) const;
  bool is_repeating_work(int rank) const;
  std::optional<std::string> reason_to_decline() const;
  bool is_commit_awaited() const;
  void begin_writing();
  void note_begun();
  void start_commit(const google::protobuf::RepeatedPtrField<proto::CheckpointPart>& parts);
  std::optional<std::string> finish_commit(Wait wait);
  bool is_order_outdated() const { return write_order_.primaries_since() != primaries_since_; }
  void drop_outdated_checkpoint();
  void give_up_writing();
  bool appoint_leader();
  void release(int rank, proto::PauseResult::Outcome outcome, const std::string& note = {});
  void release_all(proto::PauseResult::Outcome outcome, const std::string& note = {});

  const std::vector<RequestCounts>& counts_;
  CheckpointStorage& storage_;
  Callbacks callbacks_;
  bool has_slices_;
  int64_t primary_since_ = 0;  // These two are the arguments of `note_primaries`.
  int64_t primaries_since_ = 0;
  CheckpointStateMachine machine_;
  std::vector<Trainer> trainers_;

  // The checkpoint that is being written, or else the last one that was.
  proto::WritePart write_order_;
  int leader_ = 0;
  bool has_last_trainer_left_ = false;

  std::optional<Begun> begun_;
  proto::CheckpointStatus status_;  // It has the fields that no other member gives.

  // The number of the last WritePart that this partition answered, and how far it is with that
  // part.
  int64_t snapshot_number_ = 0;
  proto::CheckpointPart own_part_;

  std::optional<int64_t> last_shrink_;  // These two are numbers of collectives.
  std::optional<int64_t> last_saved_shrink_;
};

}  // namespace flotilla
