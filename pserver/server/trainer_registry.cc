#include "flotilla/pserver/server/trainer_registry.h"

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
      life_(hash_text(random_secret())),
      seats_(job.trainer_count) {}

std::optional<int> TrainerRegistry::rank_of(int link) const {
  const auto found = ranks_.find(link);
  return found == ranks_.end() ? std::nullopt : std::optional(found->second);
}

const std::string& TrainerRegistry::address_of(int rank) const {
  return rank < std::ssize(job_.trainer_endpoints) ? job_.trainer_endpoints[rank]
                                                   : seats_[rank].address;
}

std::optional<double> TrainerRegistry::seconds_silent(int rank) const {
  const std::optional<int> link = seats_[rank].link;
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
  if (const std::optional<int> link = seats_[rank].link) transport_.send(*link, std::move(message));
}

void TrainerRegistry::send_to_all(const Message& message) const {
  for (const auto& [link, rank] : ranks_) transport_.send(link, message);
  for (const auto& [link, newcomer] : newcomers_) {
    if (newcomer.rank && !newcomer.is_refused) transport_.send(link, message);
  }
}

void TrainerRegistry::greet(const LinkEvent& event, double now) {
  if (!event.message || event.message->envelope.has_failure()) {
    transport_.close(event.link);
    newcomers_.erase(event.link);
    return;
  }
  Newcomer& newcomer =
      newcomers_.try_emplace(event.link, Newcomer{TokenExchange(credentials_)}).first->second;
  if (newcomer.is_refused || newcomer.rank) return;
  if (event.message->envelope.has_knock() && !newcomer.exchange.has_begun()) {
    transport_.send(event.link, newcomer.exchange.challenge());
    return;
  }
  // A stranger learns nothing of the job.
  std::optional<std::string> reason = newcomer.exchange.reason_to_refuse(*event.message);
  if (!reason)
    reason = reason_to_refuse_trainer(job_, server_index_, event.message->envelope.hello());
  if (reason) {
    refuse(event.link, *reason);
  } else {
    newcomer.rank = event.message->envelope.hello().rank();
    newcomer.asked_at = now;
  }
}

std::optional<LinkEvent> TrainerRegistry::settle_claims(double now) {
  for (auto next = newcomers_.begin(); next != newcomers_.end();) {
    const auto& [link, newcomer] = *next++;
    if (!newcomer.rank || newcomer.is_refused) continue;
    const int rank = *newcomer.rank;
    const std::optional<int> holder = seats_[rank].link;
    if (seats_[rank].is_retired) {
      refuse(link, fmt::format("trainer {} has stopped already", rank), !job_.allows_rejoining);
    } else if (!holder) {
      seat(link, rank);
    } else if (const double silent = transport_.seconds_silent(*holder); silent > kSilenceSeconds) {
      return LinkEvent{*holder, std::nullopt,
                       "fell silent, and another process asked for its rank"};
    } else if (now - silent > newcomer.asked_at + kEchoSeconds &&
               (server_index_ == 0 || has_begun(rank))) {
      // Between two that start together server 0 decides, or each might be refused by one server.
      refuse(link, fmt::format("another process is already {}", name_of(rank)));
    }
  }
  return std::nullopt;
}

void TrainerRegistry::vacate(int rank, double since) {
  Seat& left = seats_[rank];
  if (const std::optional<int> link = std::exchange(left.link, std::nullopt)) {
    transport_.close(*link);
    ranks_.erase(*link);
  }
  if (std::exchange(left.has_begun, false)) left.vacant_since = since;
}

void TrainerRegistry::retire(int rank) {
  vacate(rank, 0);
  seats_[rank].is_retired = true;
}

std::vector<int> TrainerRegistry::vacant() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < job_.trainer_count; ++rank) {
    if (!seats_[rank].link && !seats_[rank].is_retired) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> TrainerRegistry::overdue(double now) const {
  std::vector<int> ranks = vacant();
  std::erase_if(ranks,
                [&](int rank) { return now - seats_[rank].vacant_since <= job_.timeout_seconds; });
  return ranks;
}

void TrainerRegistry::seat(int link, int rank) {
  seats_[rank].link = link;
  seats_[rank].address = transport_.peer(link);
  ranks_[link] = rank;
  transport_.trust(link);
  Message welcome = newcomers_.at(link).exchange.welcome();
  welcome.envelope.mutable_welcome()->set_is_loaded(job_.is_loaded);
  welcome.envelope.mutable_welcome()->set_life(life_);
  transport_.send(link, std::move(welcome));
  newcomers_.erase(link);
  log(LogLevel::kInfo, "trainer {} has joined", rank);
}

void TrainerRegistry::refuse(int link, const std::string& reason, bool is_final) {
  log(LogLevel::kWarning, "refused a trainer from {}: {}", printable(transport_.peer(link)),
      reason);
  transport_.send(link, failure_message(reason, is_final));
  newcomers_.at(link).is_refused = true;
}

}  // namespace flotilla
