#pragma once

#include <map>
#include <optional>
#include <utility>

#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

// Records which of a server's links belongs to which trainer. A process that connects is a
// candidate: it gets its rank once it has passed the token check and the job check, and no other
// live process has that rank.
//
// The job, the credentials and the transport must outlive it. Only the server's thread uses it.
// Times are in seconds since the server began to listen.
class TrainerRegistry {
 public:
  TrainerRegistry(const Job& job, int server_index, const Credentials& credentials,
                  Transport& transport);

  // Returns nothing unless the link belongs to a trainer that has joined.
  std::optional<int> rank_of(int link) const;

  // Returns the trainer's endpoint if the job lists one, and otherwise the address it called from.
  const std::string& address_of(int rank) const;

  // Returns nothing if the trainer is not connected.
  std::optional<double> seconds_silent(int rank) const;

  // Both name trainers for a message, as in "trainer 1 at 10.0.0.2". A long list is cut short.
  std::string name_of(int rank) const;
  std::string names_of(const std::vector<int>& ranks) const;

  // Drops the message if the trainer is not connected.
  void send(int rank, Message message) const;

  // Sends to every connected trainer, and to every candidate that is waiting for a rank.
  void send_to_all(const Message& message) const;

  bool is_candidate(int link) const { return candidates_.contains(link); }

  // Handles an event on a link that has no rank, by taking its checks one step further.
  void handle_candidate_event(const LinkEvent& event, double now);

  // Accepts or refuses each candidate that has passed its checks, as far as that can be decided. If
  // a candidate's rank is held by a trainer that has fallen silent, this returns the end of that
  // trainer's link. The caller must then disconnect that trainer, which frees the rank.
  std::optional<LinkEvent> assign_ranks(double now);

  // Notes a request from the trainer, and returns whether it is the first on its link. Until that
  // request, a trainer can leave without harm to the job.
  bool note_request(int rank) { return !std::exchange(trainers_[rank].has_sent_request, true); }
  bool has_sent_request(int rank) const { return trainers_[rank].has_sent_request; }

  // Closes the trainer's link, so that another process may take the rank.
  void disconnect(int rank);

  // Closes the link of a trainer that has stopped. No process may take the rank again.
  void disconnect_stopped(int rank);

  // Returns the ranks that are neither connected nor stopped.
  std::vector<int> absent_ranks() const;

 private:
  struct TrainerState {
    std::optional<int> link;
    std::string address;
    bool has_sent_request = false;
    bool has_stopped = false;
  };
  struct Candidate {
    TokenCheck token_check;
    std::optional<int> rank = {};  // The rank that it asks for. It is set once the checks pass.
    double asked_at = 0;
    bool is_refused = false;
  };

  void accept(int link, int rank);
  void refuse(int link, const std::string& reason);

  const Job& job_;
  int server_index_;
  const Credentials& credentials_;
  Transport& transport_;
  uint64_t instance_id_;                // It is random, so that a restarted server has another.
  std::vector<TrainerState> trainers_;  // The index is the rank.
  std::map<int, int> rank_by_link_;
  std::map<int, Candidate> candidates_;  // The key is the link.
};

}  // namespace flotilla
