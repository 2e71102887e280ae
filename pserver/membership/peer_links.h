#pragma once

#include <functional>
#include <map>

#include "flotilla/pserver/membership/member_call.h"
#include "flotilla/pserver/membership/membership.h"
#include "flotilla/pserver/protocol/wait_notices.h"

namespace flotilla {

// Returns this process as a new member.
proto::Member new_member(const Job& job, bool is_server, int index, bool is_pinned = false);

// Keeps a process's links to the other members, and tells its Membership what becomes of them. A
// trainer dials every server, and a server dials those before it. A link that ends is dialed again.
//
// All that it is given must outlive it. It is not thread-safe.
class PeerLinks {
 public:
  struct Callbacks {
    std::function<void(MemberId)> on_new_link = {};
    std::function<void(MemberId, Message)> on_chain_message = {};
  };

  PeerLinks(const Job& job, const Credentials& credentials, Transport& transport,
            Membership& membership, Callbacks callbacks);

  // Drops the message if there is no link to that process.
  void send(MemberId peer, Message message);

  // Takes over a link on which a process has called and introduced itself.
  void accept(int link, proto::Member caller);

  // Handles the event and returns true if it is on one of these links.
  bool handle(LinkEvent& event);

  // Dials, and notices silence. Call it often, before Membership::tick.
  void tick(double now);

  // Returns whether every server that this process has called had started from saved values.
  bool are_servers_loaded() const { return are_servers_loaded_; }

  // Tells the peers that the job has failed, and waits for them to end the links. It returns true
  // instead if the job has gone on without this process. If the cause is the process's own, it
  // calls `poll` for a moment to find that out.
  bool announce_failure(const Error& error, const std::function<void()>& poll);

  // Ends the links of a server whose job is done. It calls `poll` until the others know that.
  void leave(const std::function<void()>& poll);

 private:
  struct Link {
    MemberId peer;
    bool is_to_server;
    std::optional<int> dialed_server;
    bool is_silent = false;
    bool has_failed = false;
  };
  struct Dialing {
    std::optional<MemberCall> call = {};
    bool is_linked = false;
    double next_attempt = 0;
  };

  void advance_call(int server, const LinkEvent& event);
  void add(int link, const proto::Member& peer, std::optional<int> dialed_server);
  void remove(int link);
  void notice_silence();
  std::string name_awaited() const;
  void linger();

  const Job& job_;
  const Credentials& credentials_;
  Transport& transport_;
  Membership& membership_;
  Callbacks callbacks_;

  std::vector<Dialing> dialings_;  // The index is the server's.
  std::map<int, Link> links_;
  std::map<MemberId, int> link_by_peer_;
  bool are_servers_loaded_ = true;
  std::optional<Message> failure_;  // Once it is set, every new link gets it.
  double now_ = 0;
  double next_check_ = 0;
  WaitNotices notices_;
};

}  // namespace flotilla
