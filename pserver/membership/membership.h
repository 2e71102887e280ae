#pragma once

#include <functional>

#include "flotilla/pserver/membership/agreement.h"
#include "flotilla/pserver/membership/view_draft.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// One process's side of the membership protocol. It learns the job's views, votes on the next one,
// and tells the servers about this process. The lowest server that is heard also leads: it proposes
// a new view when a member is lost or a process wants to join.
//
// It knows no network and reads no clock, so tests can try any schedule. It is not thread-safe.
class Membership {
 public:
  // It may drop the message if there is no link to that process.
  using Send = std::function<void(MemberId, Message)>;

  // The job must outlive it. Times are in seconds since it was made.
  Membership(const Job& job, const proto::Member& self, Send send);

  const proto::Member& self() const { return peers_.at(id_).member; }

  // Returns the newest view that this process knows. Its number is 0 if there is none.
  const proto::View& view() const { return view_; }

  // Returns the view that admitted this process, or 0 if the newest does not have it.
  int64_t member_since() const;

  // The owner fills in what this process holds. The next `tick` sends any change.
  proto::MemberStatus& status() { return peers_.at(id_).status; }

  // These say what has become of the link to a process. After the first, earlier messages may have
  // been lost. `loss` reads as in "server 0 <loss>".
  void note_new_link(const proto::Member& peer);
  void note_heard_again(MemberId id);
  void note_unheard(MemberId id, const std::string& loss, bool has_hung_up);

  // Returns whether a link that has fallen silent is to be kept, since the job may have to wait for
  // that member. Any other must be closed, as its address may by now be a replacement's.
  bool waits_for(MemberId id) const;

  // Handles the message and returns true if it belongs to this protocol. Throws kPeerLost if it
  // says that the job has failed.
  bool receive(MemberId sender, const proto::Envelope& message);

  // Sends what is due. Throws kPeerLost if the job cannot go on. Call it after every other call,
  // and several times a second.
  void tick(double now);

  // Returns whether every server that is heard has said that it knows the view.
  bool is_view_known_to_servers() const;

 private:
  void adopt(const proto::View& view);
  void handle_vote(MemberId sender, const proto::Vote& vote);
  void ask_members(const proto::Vote& request);
  void send_view(Peer& peer);
  void send_status();
  bool leads() const;
  void propose_if_due();
  void check_deadlines();
  void expect_servers_to_come();
  void expect_quorum_can_return() const;

  const Job& job_;
  const MemberId id_;
  Send send_;
  double now_ = 0;

  Peers peers_;  // They include this process.
  proto::View view_;
  Agreement agreement_;
  std::optional<std::string> sent_status_;  // The status as the servers last got it, in bytes.

  LastingConditions plan_conditions_;
  LastingConditions deadline_conditions_;
  bool has_news_ = false;  // Whether anything has happened since the last planning.
  double next_review_ = 0;
  double next_ballot_ = 0;
};

}  // namespace flotilla
