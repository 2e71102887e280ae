#include "flotilla/pserver/server/trainer_registry.h"

#include "flotilla/pserver/net/auth/job_check.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr size_t kMostNamed = 8;

}  // namespace

TrainerRegistry::TrainerRegistry(const Job& job, int server_index, const Credentials& credentials,
                                 Transport& transport)
    : job_(job),
      server_index_(server_index),
      credentials_(credentials),
      transport_(transport),
      instance_id_(hash_text(random_secret())),
      trainers_(job.trainer_count) {}

std::optional<int> TrainerRegistry::rank_of(int link) const {
  const auto found = rank_by_link_.find(link);
  return found == rank_by_link_.end() ? std::nullopt : std::optional(found->second);
}

const std::string& TrainerRegistry::address_of(int rank) const {
  return rank < std::ssize(job_.trainer_endpoints) ? job_.trainer_endpoints[rank]
                                                   : trainers_[rank].address;
}

std::optional<double> TrainerRegistry::seconds_silent(int rank) const {
  const std::optional<int> link = trainers_[rank].link;
  return link ? std::optional(transport_.seconds_silent(*link)) : std::nullopt;
}

std::string TrainerRegistry::name_of(int rank) const {
  const std::string& address = address_of(rank);
  return fmt::format("trainer {}{}{}", rank, address.empty() ? "" : " at ", printable(address));
}

std::string TrainerRegistry::names_of(const std::vector<int>& ranks) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i)
    names.push_back(name_of(ranks[i]));
  if (ranks.size() > kMostNamed) names.push_back(fmt::format("{} more", ranks.size() - kMostNamed));
  return join(names, " and ");
}

void TrainerRegistry::send(int rank, Message message) const {
  if (const std::optional<int> link = trainers_[rank].link)
    transport_.send(*link, std::move(message));
}

void TrainerRegistry::send_to_all(const Message& message) const {
  for (const auto& [link, rank] : rank_by_link_) transport_.send(link, message);
  for (const auto& [link, candidate] : candidates_) {
    if (candidate.rank && !candidate.is_refused) transport_.send(link, message);
  }
}

void TrainerRegistry::handle_candidate_event(const LinkEvent& event, double now) {
  if (!event.message || event.message->envelope.has_failure()) {
    transport_.close(event.link);
    candidates_.erase(event.link);
    return;
  }
  Candidate& candidate =
      candidates_.try_emplace(event.link, Candidate{TokenCheck(credentials_)}).first->second;
  if (candidate.is_refused || candidate.rank) return;
  if (event.message->envelope.has_challenge_request() && !candidate.token_check.has_challenge()) {
    transport_.send(event.link, candidate.token_check.challenge());
    return;
  }
  // The token is checked first, so that a caller without it learns nothing about the job.
  std::optional<std::string> reason = candidate.token_check.reason_to_refuse(*event.message);
  if (!reason)
    reason = reason_to_refuse_trainer(job_, server_index_, event.message->envelope.hello());
  if (reason) {
    refuse(event.link, *reason);
  } else {
    candidate.rank = event.message->envelope.hello().rank();
    candidate.asked_at = now;
  }
}

std::optional<LinkEvent> TrainerRegistry::assign_ranks(double now) {
  for (auto next = candidates_.begin(); next != candidates_.end();) {
    const auto& [link, candidate] = *next++;
    if (!candidate.rank || candidate.is_refused) continue;
    const int rank = *candidate.rank;
    const std::optional<int> current_link = trainers_[rank].link;
    if (trainers_[rank].has_stopped) {
      refuse(link, fmt::format("trainer {} has stopped already", rank));
    } else if (!current_link) {
      accept(link, rank);
    } else if (const double silent = transport_.seconds_silent(*current_link);
               silent > kReplaceAfterSeconds) {
      return LinkEvent{*current_link, std::nullopt,
                       "fell silent, and another process asked for its rank"};
    } else if (const double heard_at = now - silent;
               heard_at > candidate.asked_at + kInFlightSeconds &&
               (server_index_ == 0 || has_sent_request(rank))) {
      // Only server 0 decides between two processes that start together. Otherwise each of them
      // might be refused by a different server.
      refuse(link, fmt::format("another process is already {}", name_of(rank)));
    }
  }
  return std::nullopt;
}

void TrainerRegistry::disconnect(int rank) {
  TrainerState& trainer = trainers_[rank];
  if (const std::optional<int> link = std::exchange(trainer.link, std::nullopt)) {
    transport_.close(*link);
    rank_by_link_.erase(*link);
  }
}

void TrainerRegistry::disconnect_stopped(int rank) {
  disconnect(rank);
  trainers_[rank].has_stopped = true;
}

std::vector<int> TrainerRegistry::absent_ranks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < job_.trainer_count; ++rank) {
    if (!trainers_[rank].link && !trainers_[rank].has_stopped) ranks.push_back(rank);
  }
  return ranks;
}

void TrainerRegistry::accept(int link, int rank) {
  trainers_[rank].link = link;
  trainers_[rank].address = transport_.peer(link);
  rank_by_link_[link] = rank;
  transport_.trust(link);
  Message welcome = candidates_.at(link).token_check.welcome();
  welcome.envelope.mutable_welcome()->set_is_loaded(job_.is_loaded);
  welcome.envelope.mutable_welcome()->set_instance_id(instance_id_);
  transport_.send(link, std::move(welcome));
  candidates_.erase(link);
  log(LogLevel::kInfo, "trainer {} has joined", rank);
}

void TrainerRegistry::refuse(int link, const std::string& reason) {
  log(LogLevel::kWarning, "refused a trainer from {}: {}", printable(transport_.peer(link)),
      reason);
  transport_.send(link, failure_message(reason, /*refused=*/true));
  candidates_.at(link).is_refused = true;
}

}  // namespace flotilla
