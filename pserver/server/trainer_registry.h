#pragma once

#include <map>
#include <optional>
#include <utility>

#include "flotilla/pserver/net/auth/handshake.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// Which of a server's links is which trainer. It greets newcomers, and refuses those that do not
// belong. Times are in seconds since the server began to listen.
class TrainerRegistry {
 public:
  TrainerRegistry(const Job& job, int server_index, const Credentials& credentials,
                  Transport& transport);

  std::optional<int> rank_of(int link) const;

  // Its endpoint, or else the address that it called from.
  const std::string& address_of(int rank) const;

  // If it has a link.
  std::optional<double> seconds_silent(int rank) const;

  // By rank and address.
  std::string name_of(int rank) const;
  std::string names_of(const std::vector<int>& ranks) const;

  // It is dropped if the rank has no link.
  void send(int rank, Message message) const;
  void send_to_all(const Message& message) const;

  bool is_newcomer(int link) const { return newcomers_.contains(link); }

  // Takes an event on a link that has no rank.
  void greet(const LinkEvent& event, double now);

  // Seats or refuses those who have asked for a rank that has a holder. Returns the loss of a
  // holder that has fallen silent, which makes way for one.
  std::optional<LinkEvent> settle_claims(double now);

  // Notes a request. Returns whether it is the holder's first, until which it may leave unharmed.
  bool note_request(int rank) { return !std::exchange(seats_[rank].has_begun, true); }
  bool has_begun(int rank) const { return seats_[rank].has_begun; }

  // Closes the rank's link. Another process may then take the rank, unless it is retired. A holder
  // that never began does not put off the timeout.
  void vacate(int rank, double since);
  void retire(int rank);

  std::vector<int> vacant() const;

  // Those that have been vacant for longer than the timeout.
  std::vector<int> overdue(double now) const;

 private:
  struct Seat {
    std::optional<int> link;
    std::string address;
    double vacant_since = 0;
    bool has_begun = false;
    bool is_retired = false;
  };
  struct Newcomer {
    TokenExchange exchange;
    std::optional<int> rank = {};  // Once it has shown that it belongs.
    double asked_at = 0;
    bool is_refused = false;
  };

  void seat(int link, int rank);
  void refuse(int link, const std::string& reason, bool is_final = true);

  const Job& job_;
  int server_index_;
  const Credentials& credentials_;
  Transport& transport_;
  uint64_t life_;
  std::vector<Seat> seats_;            // By rank.
  std::map<int, int> ranks_;           // By link.
  std::map<int, Newcomer> newcomers_;  // By link.
};

}  // namespace flotilla
