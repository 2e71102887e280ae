#include "flotilla/pserver/checkpoint/coordinator.h"

#include <algorithm>

namespace flotilla {

CheckpointCoordinator::CheckpointCoordinator(const std::vector<RequestCounts>& standings,
                                             Callbacks callbacks, Reply reply)
    : standings_(standings),
      callbacks_(std::move(callbacks)),
      reply_(std::move(reply)),
      trainers_(standings.size()),
      saved_pushes_(standings.size()) {
  save_.mutable_pushes()->Resize(count(), 0);
}

void CheckpointCoordinator::take_mark(int rank, Message mark) {
  check_position({mark.envelope.mark().position(), mark.tensors});
  trainers_[rank].mark = std::move(mark);
  trainers_[rank].is_present = true;
}

void CheckpointCoordinator::pause(int rank, proto::Pause::Reason reason) {
  if (is_paused(rank)) fail(ErrorCode::kBadData, "trainer {} paused twice", rank);
  trainers_[rank].pause = reason;
  if (reason != proto::Pause::LEAVING) {
    is_wanted_ = true;
    is_last_ = is_last_ || reason == proto::Pause::PREEMPTED;
    return;
  }
  trainers_[rank].is_leaving = true;
  for (int other = 0; other < count(); ++other) {
    if (trainers_[other].is_leaving || standings_[other].stopped) continue;
    unpause(rank, proto::Unpaused::DECLINED);
    return;
  }
  is_last_ = false;  // The job is done, so it need not end as pre-empted.
  if (!has_changed()) unpause(rank, proto::Unpaused::DECLINED);
}

void CheckpointCoordinator::commit(int rank, const proto::Commit& request) {
  if (leader_ != rank) fail(ErrorCode::kBadData, "trainer {} committed out of turn", rank);
  leader_.reset();
  if (std::ranges::count(request.parts(), 0U, &proto::CheckpointPart::bytes) != 0) {
    for (int other = 0; other < count(); ++other) {
      if (is_given_up(other)) {
        fail(ErrorCode::kPeerLost,
             "the job was pre-empted, and no checkpoint was saved: trainer {} was lost in "
             "mid-update",
             other);
      }
    }
    for (int other = 0; other < count(); ++other) {
      if (can_postpone(other)) unpause(other, proto::Unpaused::POSTPONED);
    }
    return;
  }
  const std::string note =
      callbacks_.commit({request.parts().begin(), request.parts().end()}, positions_);
  if (is_last_) fail(ErrorCode::kPeerLost, "the job was pre-empted, and {}", note);

  is_wanted_ = has_unsaved_shrink_ = false;
  saved_pushes_.assign(save_.pushes().begin(), save_.pushes().end());
  ++saved_;
  unpause_all(proto::Unpaused::SAVED, note);
}

void CheckpointCoordinator::note_shrink(int64_t collective) {
  last_shrink_ = collective;
  has_unsaved_shrink_ = true;
}

bool CheckpointCoordinator::settle(const AwayRanks& away, const UpdatePolicy& policy) {
  if (leader_ || !any_paused()) return false;
  bool all_at_rest = !policy.is_gathering();
  bool is_one_missing = false;
  bool moved = false;
  for (int rank = 0; rank < count(); ++rank) {
    const bool is_at_rest = away[rank] || is_paused(rank) || is_given_up(rank);
    all_at_rest = all_at_rest && is_at_rest;
    is_one_missing = is_one_missing || (!is_at_rest && !is_present(rank));
    if (is_paused(rank) && is_catching_up(rank)) {
      unpause(rank, proto::Unpaused::POSTPONED);
      moved = true;
    }
  }
  if (moved) return true;
  if (all_at_rest) {
    cut();
    return true;
  }
  // One that others need for their next step takes it, and so all come to rest at the same one.
  const std::vector<int> needed = policy.awaited(away);
  for (int rank = 0; rank < count(); ++rank) {
    if (!can_postpone(rank)) continue;
    if (!is_one_missing && std::ranges::count(needed, rank) == 0) continue;
    unpause(rank, proto::Unpaused::POSTPONED);
    moved = true;
  }
  return moved;
}

bool CheckpointCoordinator::forget(int rank) {
  Trainer& trainer = trainers_[rank];
  trainer.pause.reset();
  trainer.is_present = false;
  return !trainer.is_leaving && (leader_ != rank || appoint_leader());
}

bool CheckpointCoordinator::any_paused() const {
  return std::ranges::any_of(trainers_, [](const Trainer& one) { return one.pause.has_value(); });
}

void CheckpointCoordinator::add_news(proto::CheckpointNews& news) const {
  news.set_is_wanted(is_wanted_);
  news.set_saved(saved_);
}

// The other pauses may have no later mark to try again at.
bool CheckpointCoordinator::can_postpone(int rank) const {
  const std::optional<proto::Pause::Reason> reason = trainers_[rank].pause;
  return reason == proto::Pause::DUE || reason == proto::Pause::PREEMPTED;
}

bool CheckpointCoordinator::has_changed() const {
  return has_unsaved_shrink_ ||
         !std::ranges::equal(standings_, saved_pushes_, {}, &RequestCounts::pushes);
}

// The last checkpoint cannot wait for a lost trainer, so it takes that one's last mark.
bool CheckpointCoordinator::is_given_up(int rank) const {
  return is_last_ && !is_present(rank) && mark_of(rank).envelope.has_mark();
}

bool CheckpointCoordinator::is_catching_up(int rank) const {
  const proto::Mark& mark = mark_of(rank).envelope.mark();
  return trainers_[rank].pause != proto::Pause::LEAVING &&
         (mark.pushes() < standings_[rank].pushes ||
          mark.collectives() < standings_[rank].collectives);
}

// Going on from the marks must neither repeat an update nor set trainers in different collectives.
std::optional<std::string> CheckpointCoordinator::reason_against_cut() const {
  int64_t latest = 0;
  for (const Trainer& trainer : trainers_)
    latest = std::max(latest, trainer.mark.envelope.mark().collectives());
  for (int rank = 0; rank < count(); ++rank) {
    const proto::Mark& mark = mark_of(rank).envelope.mark();
    const RequestCounts& standing = standings_[rank];
    const bool is_done = standing.stopped && mark.collectives() == standing.collectives;
    const char* since = nullptr;
    if (mark.number() == 0) {
      since = "it began";
    } else if (mark.pushes() != standing.pushes && !is_given_up(rank)) {
      since = "its last step";
    } else if (!is_done && last_shrink_ >= mark.collectives()) {
      since = "the last shrink";
    } else if (!is_done && mark.collectives() != latest) {
      since = "its last collective call, and another trainer has";
    }
    if (since != nullptr)
      return fmt::format("trainer {} has not called set_position since {}", rank, since);
  }
  return std::nullopt;
}

void CheckpointCoordinator::cut() {
  if (const std::optional<std::string> reason = reason_against_cut()) {
    is_wanted_ = is_last_;
    unpause_all(proto::Unpaused::DECLINED, *reason);
    return;
  }
  callbacks_.begin();
  save_.set_number(save_.number() + 1);
  positions_.clear();
  for (int rank = 0; rank < count(); ++rank) {
    save_.set_pushes(rank, mark_of(rank).envelope.mark().pushes());
    positions_.push_back({mark_of(rank).envelope.mark().position(), mark_of(rank).tensors});
  }
  appoint_leader();
}

bool CheckpointCoordinator::appoint_leader() {
  for (int rank = 0; rank < count(); ++rank) {
    if (!is_paused(rank)) continue;
    leader_ = rank;
    Message order;
    order.envelope.mutable_unpaused()->set_outcome(proto::Unpaused::LEAD);
    *order.envelope.mutable_unpaused()->mutable_save() = save_;
    reply_(rank, std::move(order));
    return true;
  }
  return false;
}

void CheckpointCoordinator::unpause(int rank, proto::Unpaused::Outcome outcome,
                                    const std::string& note) {
  trainers_[rank].pause.reset();
  Message answer;
  answer.envelope.mutable_unpaused()->set_outcome(outcome);
  answer.envelope.mutable_unpaused()->set_note(note);
  reply_(rank, std::move(answer));
}

void CheckpointCoordinator::unpause_all(proto::Unpaused::Outcome outcome, const std::string& note) {
  for (int rank = 0; rank < count(); ++rank) {
    if (is_paused(rank)) unpause(rank, outcome, note);
  }
}

}  // namespace flotilla
