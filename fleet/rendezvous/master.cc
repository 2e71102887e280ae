#include "flotilla/fleet/rendezvous/master.h"

#include <sysexits.h>

#include <algorithm>

#include "flotilla/fleet/rendezvous/plans.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {

Master::Master(const std::string& address, Credentials credentials, double timeout_seconds,
               proto::Join own, std::string noun)
    : credentials_(std::move(credentials)),
      own_(std::move(own)),
      noun_(std::move(noun)),
      transport_(Transport::listen(address, credentials_, timeout_seconds)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Master::run(const std::stop_token& stop) try {
  while (!stop.stop_requested()) {
    const std::optional<LinkEvent> event = transport_.poll();
    if (event && authenticator_.admits(*event)) handle(*event);
    for (auto next = newcomers_.begin(); next != newcomers_.end();) seat_or_refuse(next++->first);
    clock_.seconds();
    if (is_running_) {
      end_round();
    } else if (std::ssize(guests_) == own_.size()) {
      begin_round();
    } else if (!event && !guests_.empty() && std::exchange(has_news_, false)) {
      Message news;
      news.envelope.mutable_attendance()->set_description(describe_attendance(joins(), noun_));
      send_to_guests(news);
    }
  }
  for (const auto& [link, guest] : guests_) transport_.close(link);
  transport_.linger();
} catch (const std::exception& error) {
  log(LogLevel::kError, "the master failed: {}", error.what());
}

void Master::handle(const LinkEvent& event) {
  if (!event.message) {
    lose(event.link, event.loss);
    return;
  }
  const proto::Envelope& envelope = event.message->envelope;
  const auto guest = guests_.find(event.link);
  if (guest != guests_.end() && is_running_ && envelope.has_ending()) {
    guest->second.ending = envelope.ending();
  } else if (guest != guests_.end() || newcomers_.contains(event.link)) {
    transport_.close(event.link);
    lose(event.link, "spoke out of turn");
  } else if (!envelope.has_join()) {
    authenticator_.refuse(event.link, "this is the port of a job's master, not of a server");
  } else if (const std::optional<std::string> reason =
                 reason_to_refuse_join(envelope.join(), own_)) {
    authenticator_.refuse(event.link, *reason);
  } else {
    transport_.trust(event.link);
    newcomers_.emplace(event.link, Guest{envelope.join(), clock_.seconds()});
  }
}

void Master::lose(int link, const std::string& loss) {
  newcomers_.erase(link);
  const auto found = guests_.find(link);
  if (found == guests_.end()) return;
  if (!is_running_) {
    guests_.erase(found);
    has_news_ = true;
    return;
  }
  Guest& guest = found->second;
  guest.is_lost = true;
  if (guest.ending) return;
  proto::Ending& ending = guest.ending.emplace();
  ending.set_kind(proto::Ending::CRASHED);
  ending.set_exit_code(EX_TEMPFAIL);
  ending.set_cause("its launcher " + loss);
}

// Those in its way make way if they are silent. It is refused once they have all been heard.
void Master::seat_or_refuse(int link) {
  const Guest& newcomer = newcomers_.at(link);
  const bool is_full = std::ssize(guests_) == own_.size();
  bool is_in_vain = !is_halting_;
  std::vector<int> holders;
  for (const auto& [other, guest] : guests_) {
    if (is_full || (guest.join.has_rank() && newcomer.join.has_rank() &&
                    guest.join.rank() == newcomer.join.rank()))
      holders.push_back(other);
  }
  if (holders.empty()) {
    guests_.insert(newcomers_.extract(link));
    has_news_ = true;
    return;
  }
  for (const int holder : holders) {
    const double silent = transport_.seconds_silent(holder);
    is_in_vain = is_in_vain && !guests_.at(holder).is_lost &&
                 clock_.seconds() - silent > newcomer.asked_at + kEchoSeconds;
    if (silent <= kSilenceSeconds) continue;
    transport_.close(holder);
    lose(holder, "fell silent, and another asked for its place");
  }
  if (!is_in_vain) return;
  authenticator_.refuse(
      link, is_full ? fmt::format("the job has all its {} {}s (--nnodes, or the scheduler's tasks)",
                                  own_.size(), noun_)
                    : fmt::format("another {} has the rank {}", noun_, newcomer.join.rank()));
  newcomers_.erase(link);
}

void Master::begin_round() {
  // One that has gone without a word would cost the job a restart.
  for (const auto& [link, guest] : guests_) {
    if (transport_.seconds_silent(link) > 2 * kEchoSeconds) return;
  }
  std::vector<proto::Plan> plans;
  try {
    plans = plans_for(joins());
  } catch (const Error& error) {
    send_to_guests(failure_message(error.what(), true));
    guests_.clear();
    return;
  }
  auto plan = plans.begin();
  for (auto& [link, guest] : guests_) {
    guest.rank = plan->rank();
    Message message;
    *message.envelope.mutable_plan() = std::move(*plan++);
    transport_.send(link, std::move(message));
  }
  is_running_ = true;
}

void Master::end_round() {
  Message verdict;
  proto::Ending& worst = *verdict.envelope.mutable_ending();
  bool have_all_ended = true;
  int restarts = 0;
  for (const auto& [link, guest] : guests_) {
    have_all_ended = have_all_ended && guest.ending;
    if (!guest.ending) continue;
    restarts = std::max(restarts, guest.ending->restarts());
    if (guest.ending->kind() <= worst.kind()) continue;
    worst = *guest.ending;
    worst.set_rank(guest.rank);
    worst.set_cause(
        fmt::format("{} {} at {}: {}", noun_, guest.rank, guest.join.host(), worst.cause()));
  }
  if (have_all_ended) {
    worst.set_restarts(restarts);
    send_to_guests(verdict);
    guests_.clear();
    is_running_ = is_halting_ = false;
  } else if (worst.kind() != proto::Ending::DONE && !std::exchange(is_halting_, true)) {
    Message halt;
    halt.envelope.mutable_halt();
    send_to_guests(halt);
  }
}

std::vector<proto::Join> Master::joins() const {
  std::vector<proto::Join> all;
  all.reserve(guests_.size());
  for (const auto& [link, guest] : guests_) all.push_back(guest.join);
  return all;
}

void Master::send_to_guests(const Message& message) {
  for (const auto& [link, guest] : guests_) transport_.send(link, message);
}

}  // namespace flotilla
