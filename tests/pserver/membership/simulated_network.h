// A network in simulated time, whose links keep their order, as TCP's do.
#pragma once

#include <deque>
#include <list>
#include <random>
#include <set>

#include "flotilla/pserver/client/trainer_member.h"

namespace flotilla::simulation {

class Network {
 public:
  // One process's end of a link.
  struct End {
    struct Packet {
      double due;
      std::optional<Message> message;  // It is empty when the other end has been closed.
    };

    MemberId owner = 0;
    End* other = nullptr;
    std::optional<SliceTerm> slice = {};  // It is set on the link of a slice.
    std::deque<Packet> incoming = {};
    bool is_closed = false;
  };

  Network(uint64_t seed, double usual_delay) : random_(seed), usual_delay_(usual_delay) {}

  double now() const { return now_; }
  void advance(double seconds) { now_ += seconds; }

  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(random_() >> 11) * 0x1p-53;
  }
  int below(int count) { return static_cast<int>(random_() % count); }

  // Returns the caller's end.
  End* connect(MemberId caller, MemberId called, std::optional<SliceTerm> slice) {
    End& own = ends_.emplace_back(End{caller, nullptr, slice});
    own.other = &ends_.emplace_back(End{called, &own, slice});
    return &own;
  }

  // Now and then a packet takes much longer, so that other links overtake it.
  void send(const End& from, std::optional<Message> message) {
    if (from.is_closed || from.other->is_closed) return;
    const double delay = uniform(0, usual_delay_) * (below(30) == 0 ? 10 : 1);
    from.other->incoming.push_back({now_ + delay, std::move(message)});
  }

  // The last packets that were sent may be lost.
  void close(End& end) {
    if (end.is_closed) return;
    end.other->incoming.resize(below(static_cast<int>(end.other->incoming.size()) + 1));
    send(end, std::nullopt);
    end.is_closed = true;
  }

  std::optional<End::Packet> receive(End& end) const {
    if (end.is_closed || end.incoming.empty() || end.incoming.front().due > now_ ||
        is_cut(end.owner, end.other->owner))
      return std::nullopt;
    End::Packet packet = std::move(end.incoming.front());
    end.incoming.pop_front();
    return packet;
  }

  // What is sent across a cut arrives once that has healed.
  void cut(MemberId one, MemberId other, double seconds) {
    cut_until_[std::minmax(one, other)] = now_ + seconds;
  }
  bool is_cut(MemberId one, MemberId other) const {
    const auto found = cut_until_.find(std::minmax(one, other));
    return found != cut_until_.end() && found->second > now_;
  }

 private:
  std::mt19937_64 random_;
  double usual_delay_;
  double now_ = 0;
  std::list<End> ends_;
  std::map<std::pair<MemberId, MemberId>, double> cut_until_;
};

}  // namespace flotilla::simulation
