#include "flotilla/fleet/rendezvous/master.h"

#include <sysexits.h>

#include <algorithm>

#include "flotilla/fleet/rendezvous/plans.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

Master::Master(const std::string& address, Credentials credentials, double timeout_seconds,
               proto::Join own_join, std::string participant_noun)
    : credentials_(std::move(credentials)),
      own_join_(std::move(own_join)),
      participant_noun_(std::move(participant_noun)),
      transport_(Transport::listen(address, credentials_, timeout_seconds)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Master::run(const std::stop_token& stop) try {
  while (!stop.stop_requested()) {
    const std::optional<LinkEvent> event = transport_.poll();
    if (event && gate_.lets_through(*event)) handle(*event);
    for (auto next = candidates_.begin(); next != candidates_.end();)
      accept_or_refuse(next++->first);
    clock_.seconds();  // The clock counts time only while it is read often.
    if (is_round_running_) {
      try_to_end_round();
    } else if (std::ssize(participants_) == own_join_.size()) {
      try_to_begin_round();
    } else if (!event && !participants_.empty() && std::exchange(is_progress_unsent_, false)) {
      Message progress;
      progress.envelope.mutable_join_progress()->set_description(
          describe_join_progress(joins(), participant_noun_));
      send_to_participants(progress);
    }
  }
  for (const auto& [link, participant] : participants_) transport_.close(link);
  transport_.linger();
} catch (const std::exception& error) {
  log(LogLevel::kError, "the master failed: {}", error.what());
}

void Master::handle(const LinkEvent& event) {
  if (!event.message) {
    handle_link_end(event.link, event.end_reason);
    return;
  }
  const proto::Envelope& envelope = event.message->envelope;
  const auto participant = participants_.find(event.link);
  if (participant != participants_.end() && is_round_running_ && envelope.has_round_result()) {
    participant->second.result = envelope.round_result();
  } else if (participant != participants_.end() || candidates_.contains(event.link)) {
    transport_.close(event.link);
    handle_link_end(event.link, "spoke out of turn");
  } else if (!envelope.has_join()) {
    gate_.refuse(event.link, "this is the port of a job's master, not of a server");
  } else if (const std::optional<std::string> refusal =
                 reason_to_refuse_join(envelope.join(), own_join_)) {
    gate_.refuse(event.link, *refusal);
  } else {
    transport_.trust(event.link);
    candidates_.emplace(event.link, Participant{envelope.join(), clock_.seconds()});
  }
}

void Master::handle_link_end(int link, const std::string& reason) {
  candidates_.erase(link);
  const auto found = participants_.find(link);
  if (found == participants_.end()) return;
  if (!is_round_running_) {
    participants_.erase(found);
    is_progress_unsent_ = true;
    return;
  }
  Participant& participant = found->second;
  participant.is_lost = true;
  if (participant.result) return;
  proto::RoundResult& result = participant.result.emplace();
  result.set_kind(proto::RoundResult::CRASHED);
  result.set_exit_code(EX_TEMPFAIL);
  result.set_cause("its launcher " + reason);
}

// A candidate conflicts with the participant that has its rank, or with all of them if the job is
// full. A conflicting participant that has fallen silent is dropped. The candidate is refused once
// all of them have shown that they are alive, unless the round is ending anyway.
void Master::accept_or_refuse(int link) {
  const Participant& candidate = candidates_.at(link);
  const bool is_full = std::ssize(participants_) == own_join_.size();
  bool must_refuse = !is_halting_;
  std::vector<int> conflicts;
  for (const auto& [other, participant] : participants_) {
    const bool has_same_rank = participant.join.has_rank() && candidate.join.has_rank() &&
                               participant.join.rank() == candidate.join.rank();
    if (is_full || has_same_rank) conflicts.push_back(other);
  }
  if (conflicts.empty()) {
    participants_.insert(candidates_.extract(link));
    is_progress_unsent_ = true;
    return;
  }
  for (const int conflict : conflicts) {
    const double silent = transport_.seconds_silent(conflict);
    const bool is_alive = !participants_.at(conflict).is_lost &&
                          clock_.seconds() - silent > candidate.asked_at + kInFlightSeconds;
    must_refuse = must_refuse && is_alive;
    if (silent <= kReplaceAfterSeconds) continue;
    transport_.close(conflict);
    handle_link_end(conflict, "fell silent, and another asked for its place");
  }
  if (!must_refuse) return;
  gate_.refuse(
      link, is_full ? fmt::format("the job has all its {} {}s (--nnodes, or the scheduler's tasks)",
                                  own_join_.size(), participant_noun_)
                    : fmt::format("another {} has the rank {}", participant_noun_,
                                  candidate.join.rank()));
  candidates_.erase(link);
}

void Master::try_to_begin_round() {
  // A participant that has missed its heartbeats may be gone. Beginning the round with it would
  // cost the job a restart.
  for (const auto& [link, participant] : participants_) {
    if (transport_.seconds_silent(link) > 2 * kInFlightSeconds) return;
  }
  std::vector<proto::Plan> plans;
  try {
    plans = plans_for(joins());
  } catch (const Error& error) {
    send_to_participants(failure_message(error.what(), true));
    participants_.clear();
    return;
  }
  auto plan = plans.begin();
  for (auto& [link, participant] : participants_) {
    participant.rank = plan->rank();
    Message message;
    *message.envelope.mutable_plan() = std::move(*plan++);
    transport_.send(link, std::move(message));
  }
  is_round_running_ = true;
}

// Ends the round once every participant has a result. Until then, the first failure halts the rest.
void Master::try_to_end_round() {
  Message job_result;
  proto::RoundResult& worst = *job_result.envelope.mutable_round_result();
  bool have_all_ended = true;
  int restarts = 0;
  int forgiven = 0;
  for (const auto& [link, participant] : participants_) {
    have_all_ended = have_all_ended && participant.result;
    if (!participant.result) continue;
    restarts = std::max(restarts, participant.result->restarts());
    forgiven = std::max(forgiven, participant.result->forgiven_restarts());
    if (participant.result->kind() <= worst.kind()) continue;
    worst = *participant.result;
    worst.set_rank(participant.rank);
    worst.set_cause(fmt::format("{} {} at {}: {}", participant_noun_, participant.rank,
                                participant.join.host(), worst.cause()));
  }
  if (have_all_ended) {
    worst.set_restarts(restarts);
    worst.set_forgiven_restarts(forgiven);
    send_to_participants(job_result);
    participants_.clear();
    is_round_running_ = is_halting_ = false;
  } else if (worst.kind() != proto::RoundResult::DONE && !std::exchange(is_halting_, true)) {
    Message halt;
    halt.envelope.mutable_halt();
    send_to_participants(halt);
  }
}

std::vector<proto::Join> Master::joins() const {
  std::vector<proto::Join> all;
  all.reserve(participants_.size());
  for (const auto& [link, participant] : participants_) all.push_back(participant.join);
  return all;
}

void Master::send_to_participants(const Message& message) {
  for (const auto& [link, participant] : participants_) transport_.send(link, message);
}

}  // namespace flotilla
