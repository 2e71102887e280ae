#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "flotilla/pserver/membership/view.h"

namespace flotilla {

// What one process knows of another, or of itself.
struct Peer {
  // Returns whether the peer last said that it can hear this process.
  bool hears(MemberId id) const {
    return id == member.id() || std::ranges::count(status.heard(), id) != 0;
  }

  proto::Member member;
  proto::MemberStatus status = {};

  bool is_heard = false;
  double unheard_since = 0;
  std::string loss = {};  // Why it is not heard, as in "server 1 <loss>".
  // Whether its end of the link was closed, which a process that is only frozen does not do.
  bool has_hung_up = false;

  int64_t view_sent = 0;  // The newest view that has been sent on the present link.
};

using Peers = std::map<MemberId, Peer>;

}  // namespace flotilla
