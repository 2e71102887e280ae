#pragma once

#include <map>
#include <thread>

#include "flotilla/pserver/net/rpc/authenticator.h"
#include "flotilla/runtime/base/awake_clock.h"

namespace flotilla {

// The place where a job's machines meet, by the rules of proto/rendezvous.proto. It works on a
// thread of its own, and remembers nothing from one round to the next, so any process can replace
// it.
class Master {
 public:
  // `own` is the Join of the process that it lives in, and `noun` what messages call those who
  // join. Throws kIo if the address is taken.
  Master(const std::string& address, Credentials credentials, double timeout_seconds,
         proto::Join own, std::string noun);

 private:
  struct Guest {
    proto::Join join;
    double asked_at;
    int rank = 0;  // Once the round has begun.
    std::optional<proto::Ending> ending = {};
    bool is_lost = false;
  };

  void run(const std::stop_token& stop);
  void handle(const LinkEvent& event);
  void lose(int link, const std::string& loss);
  void seat_or_refuse(int link);
  void begin_round();
  void end_round();
  std::vector<proto::Join> joins() const;
  void send_to_guests(const Message& message);

  const Credentials credentials_;
  const proto::Join own_;
  const std::string noun_;
  Transport transport_;
  Authenticator authenticator_{credentials_, transport_};
  AwakeClock clock_;
  std::map<int, Guest> guests_;     // By link.
  std::map<int, Guest> newcomers_;  // Those for whom there is no room yet.
  bool has_news_ = false;           // For an Attendance.
  bool is_running_ = false;
  bool is_halting_ = false;
  std::jthread thread_;
};

}  // namespace flotilla
