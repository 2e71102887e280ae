#pragma once

#include <map>
#include <string>

#include "flotilla/pserver/membership/peer.h"

namespace flotilla {

enum class Condition { kAbsent, kCut, kGathering, kLeaving, kLimited, kOutside, kSlow, kUnowned };

// Tells which conditions have held for some time, given that each is asked about in every round of
// planning for as long as it holds.
class LastingConditions {
 public:
  void begin_round(double now) {
    now_ = now;
    earlier_ = std::exchange(current_, {});
  }

  // Notes that the condition holds for the subject, such as a member, and returns since how long.
  double seconds_held(Condition condition, uint64_t subject = 0) {
    const Key key{condition, subject};
    const auto earlier = earlier_.find(key);
    return now_ - (current_[key] = earlier == earlier_.end() ? now_ : earlier->second);
  }

 private:
  using Key = std::pair<Condition, uint64_t>;

  double now_ = 0;
  std::map<Key, double> earlier_;  // These two give the times at which the conditions began.
  std::map<Key, double> current_;
};

// The next view while a leader works it out, with what the leader knows.
struct ViewDraft {
  // Returns what is known of a member of either view.
  const Peer& peer(MemberId id) const { return peers.at(id); }

  // Adds a line for the logs, `flotilla status` and the report.
  void note(const std::string& text, bool is_loss = false) {
    constexpr int kMostEvents = 50;
    if (next.events_size() == kMostEvents) next.mutable_events()->DeleteSubrange(0, 1);
    proto::View::Event& event = *next.add_events();
    event.set_view(next.number());
    event.set_text(text);
    event.set_is_loss(is_loss);
  }

  const Job& job;
  const Peers& peers;  // They include the leader itself, and every member of the current view.
  LastingConditions& conditions;
  proto::View next;  // It begins as the current view, with the next number.
};

}  // namespace flotilla
