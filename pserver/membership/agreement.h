#pragma once

#include <optional>

#include "flotilla/pserver/membership/view.h"

namespace flotilla {

// One member's part in choosing the view that follows one other. It is single-decree Paxos, which
// tests/protocol/agreement.pml checks. Nothing goes to a disk, since a process that starts again is
// a new member, and has no vote in the views before it.
//
// It sends nothing itself, and is not thread-safe. Make a new one for each view.
class Agreement {
 public:
  // Returns this member's answer to a PREPARE or an ACCEPT.
  proto::Vote answer(const proto::Vote& request);

  // Begins a new ballot, and returns the PREPARE for every member. No two servers use one ballot.
  proto::Vote propose(proto::View proposal, int server_index, int server_count);

  struct Progress {
    std::optional<proto::Vote> request = {};  // An ACCEPT for every member.
    std::optional<proto::View> chosen = {};
  };

  // Counts a member's answer to this server's ballot.
  Progress count(const proto::View& view, MemberId voter, const proto::Vote& answer);

 private:
  proto::Vote request(proto::Vote::Kind kind) const;

  // These three are the voter's.
  int64_t promised_ = 0;
  int64_t accepted_ballot_ = 0;
  proto::View accepted_;

  // The rest are the proposer's.
  int64_t ballot_ = 0;
  int64_t highest_refusal_ = 0;
  proto::Vote::Kind awaited_ = proto::Vote::PROMISE;
  std::set<MemberId> voters_;
  proto::View proposal_;
  int64_t proposal_ballot_ =
      0;  // If an earlier ballot's proposal has been taken over, that ballot.
};

}  // namespace flotilla
