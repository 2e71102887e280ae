// How a trainer and a server show each other that they belong to one job.
#pragma once

#include <optional>
#include <string>

#include "flotilla/pserver/access/credentials.h"
#include "flotilla/pserver/job.h"
#include "flotilla/pserver/message.h"

namespace flotilla {

// The exchange on one link, from either end.
struct Handshake {
  // A trainer's answer to the challenge.
  Message hello(int rank);

  // Why a server cannot accept this answer, if it cannot.
  std::optional<std::string> reason_to_refuse(const Message& answer);

  Message welcome(uint64_t life) const;
  bool trusts(const proto::Welcome& answer) const;

  const Job& job;
  const Credentials& credentials;
  int server_index;
  std::string server_nonce;
  std::string trainer_nonce = {};
};

Message failure_message(const std::string& reason, bool refused = false);

}  // namespace flotilla
