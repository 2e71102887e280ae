#pragma once

#include <map>
#include <thread>

#include "flotilla/pserver/net/rpc/control_client_gate.h"
#include "flotilla/runtime/base/awake_clock.h"

namespace flotilla {

// The service at which a job's machines meet, by the rules of proto/rendezvous.proto. It gives each
// machine its plan, halts all machines when one fails, and tells them how the round ended. It
// remembers nothing from one round to the next, so any process can replace it.
//
// One machine's Rendezvous owns it. It serves on a thread of its own until it is destroyed, and
// only that thread touches its members.
class Master {
 public:
  // `own_join` is the Join of the process that runs the master, with which all others must agree.
  // `participant_noun` is "machine" or "task", for messages. Throws kIo if the port is in use.
  Master(const std::string& address, Credentials credentials, double timeout_seconds,
         proto::Join own_join, std::string participant_noun);

 private:
  struct Participant {
    proto::Join join;
    double asked_at;
    int rank = 0;  // It is set when the round begins.
    std::optional<proto::RoundResult> result = {};
    bool is_lost = false;
  };

  void run(const std::stop_token& stop);
  void handle(const LinkEvent& event);
  void handle_link_end(int link, const std::string& reason);
  void accept_or_refuse(int link);
  void try_to_begin_round();
  void try_to_end_round();
  std::vector<proto::Join> joins() const;
  void send_to_participants(const Message& message);

  const Credentials credentials_;
  const proto::Join own_join_;
  const std::string participant_noun_;
  Transport transport_;
  ControlClientGate gate_{credentials_, transport_};
  AwakeClock clock_;

  // The key of both maps is the link. A candidate has sent a valid Join, and has no place yet.
  std::map<int, Participant> participants_;
  std::map<int, Participant> candidates_;

  bool is_progress_unsent_ = false;  // The participants have changed since the last JoinProgress.
  bool is_round_running_ = false;
  bool is_halting_ = false;
  std::jthread thread_;
};

}  // namespace flotilla
