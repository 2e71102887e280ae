#include "flotilla/pserver/partition/collectives.h"

#include "flotilla/pserver/protocol/payload.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// A trainer that rejoins goes through the program's first collectives, and then the latest.
constexpr size_t kFirstRemembered = 64;
constexpr size_t kLatestRemembered = 64;
constexpr size_t kMostRememberedBytes = 64 << 20;

std::string name_of(const Message& request) {
  const proto::Collective& collective = request.envelope.collective();
  switch (collective.kind()) {
    case proto::Collective::BARRIER:
      return "a barrier";
    case proto::Collective::ALL_GATHER:
      return "a gather";
    case proto::Collective::ALL_TO_ALL:
      return "an all-to-all";
    case proto::Collective::UNREPEATED_ALL_TO_ALL:
      return "an exchange of rows";
    case proto::Collective::SHRINK:
      return fmt::format("a shrink with {{{}}}", collective.shrink().ShortDebugString());
    default:
      fail(ErrorCode::kBadData, "there is no collective of kind {}",
           static_cast<int>(collective.kind()));
  }
}

bool has_arrived(const Message& request) { return request.envelope.has_collective(); }

bool is_all_to_all(const Message& request) {
  const proto::Collective::Kind kind = request.envelope.collective().kind();
  return kind == proto::Collective::ALL_TO_ALL || kind == proto::Collective::UNREPEATED_ALL_TO_ALL;
}

}  // namespace

bool Collectives::is_numbered(const Message& request) {
  return request.envelope.collective().kind() != proto::Collective::UNREPEATED_ALL_TO_ALL;
}

bool Collectives::is_gathering() const {
  return std::ranges::any_of(current_.arrivals, has_arrived);
}

bool Collectives::is_waiting(int rank) const { return has_arrived(current_.arrivals[rank]); }

void Collectives::join(int rank, Message request) {
  const proto::Collective& collective = request.envelope.collective();
  if (collective.number() != number_) {
    fail(ErrorCode::kBadData, "trainer {} is at collective {}, but the others are at {}", rank,
         collective.number(), number_);
  }
  if (is_all_to_all(request) && !request.tensors.empty() &&
      request.tensors.size() != current_.arrivals.size()) {
    fail(ErrorCode::kBadData, "trainer {} sent {} tensors to {} trainers", rank,
         request.tensors.size(), current_.arrivals.size());
  }
  const std::string name = name_of(request);
  if (const Message* first = first_arrival(is_numbered(request));
      first != nullptr && name_of(*first) != name) {
    fail(ErrorCode::kFailedPrecondition,
         "trainer {} is in {} while trainer {} is in {}; all must make the same collective calls "
         "in the same order",
         rank, name, first - current_.arrivals.data(), name_of(*first));
  }
  current_.arrivals[rank] = std::move(request);
}

std::optional<TableSweep> Collectives::sweep() const {
  if (first_arrival(/*numbered=*/false) != nullptr) return std::nullopt;
  const proto::Collective& collective = first_arrival(/*numbered=*/true)->envelope.collective();
  if (collective.kind() != proto::Collective::SHRINK) return std::nullopt;
  return sweep_in(collective.shrink());
}

std::vector<Message> Collectives::release(int64_t clock) {
  const bool uses_number = first_arrival(/*numbered=*/false) == nullptr;
  std::vector<Message> answers(current_.arrivals.size());
  Round round{answers, clock};
  for (int rank = 0; rank < std::ssize(answers); ++rank) {
    if (is_numbered(current_.arrivals[rank]) == uses_number)
      std::swap(round.arrivals[rank], current_.arrivals[rank]);
  }
  for (int rank = 0; rank < std::ssize(answers); ++rank) {
    if (has_arrived(round.arrivals[rank])) answers[rank] = round.answer_for(rank);
  }
  if (!uses_number) return answers;
  if (remembers_) remember(number_, std::move(round));
  ++number_;
  return answers;
}

Message Collectives::repeat(int rank, const Message& request) const {
  const auto found = past_.find(request.envelope.collective().number());
  if (found == past_.end() || !has_arrived(found->second.arrivals[rank]) ||
      name_of(found->second.arrivals[rank]) != name_of(request)) {
    fail(ErrorCode::kPeerLost, "trainer {} cannot rejoin, since {} cannot be repeated for it alone",
         rank, name_of(request));
  }
  return found->second.answer_for(rank);
}

Message Collectives::Round::answer_for(int rank) const {
  Message released;
  released.envelope.mutable_released()->set_clock(clock);
  for (const Message& arrival : arrivals) {
    std::span<const Tensor> given = arrival.tensors;
    if (!given.empty() && is_all_to_all(arrival)) given = given.subspan(rank, 1);
    released.tensors.insert(released.tensors.end(), given.begin(), given.end());
  }
  return released;
}

void Collectives::save(Message& state) const {
  proto::DispatcherState& head = *state.envelope.mutable_dispatcher_state();
  current_.save(number_, *head.mutable_collective(), state.tensors);
  for (const auto& [number, round] : past_)
    round.save(number, *head.add_past_collectives(), state.tensors);
}

void Collectives::restore(const Message& state) {
  const proto::DispatcherState& head = state.envelope.dispatcher_state();
  number_ = head.collective().number();
  current_ = restored(head.collective(), state);
  past_.clear();
  past_bytes_ = 0;
  for (const auto& saved : head.past_collectives())
    remember(saved.number(), restored(saved, state));
}

void Collectives::Round::save(int64_t number, proto::DispatcherState::Round& saved,
                              std::vector<Tensor>& payload) const {
  saved.set_number(number);
  saved.set_clock(clock);
  for (const Message& arrival : arrivals) *saved.add_arrivals() = append_message(arrival, payload);
}

Collectives::Round Collectives::restored(const proto::DispatcherState::Round& saved,
                                         const Message& state) const {
  Round round{{}, saved.clock()};
  for (const auto& place : saved.arrivals())
    round.arrivals.push_back(inner_message(place, state.tensors));
  if (round.arrivals.size() != current_.arrivals.size())
    fail(ErrorCode::kBadData, "a copied collective has {} trainers", round.arrivals.size());
  return round;
}

const Message* Collectives::first_arrival(bool numbered) const {
  const auto found = std::ranges::find_if(current_.arrivals, [numbered](const Message& arrival) {
    return has_arrived(arrival) && is_numbered(arrival) == numbered;
  });
  return found == current_.arrivals.end() ? nullptr : &*found;
}

void Collectives::remember(int64_t number, Round round) {
  for (const Message& arrival : round.arrivals) {
    for (const Tensor& tensor : arrival.tensors) round.bytes += bytes_of(tensor).size();
  }
  past_bytes_ += round.bytes;
  past_.emplace(number, std::move(round));
  while (past_.size() > kFirstRemembered + kLatestRemembered ||
         past_bytes_ > kMostRememberedBytes) {
    const auto oldest_late = past_.lower_bound(kFirstRemembered);
    const auto dropped = oldest_late != past_.end() ? oldest_late : std::prev(past_.end());
    past_bytes_ -= dropped->second.bytes;
    past_.erase(dropped);
  }
}

}  // namespace flotilla
