// How a caller and a server show each other that they belong to one job.
#pragma once

#include <optional>
#include <string>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// The exchange on one link, from either end, in which both prove that they have the token.
class TokenExchange {
 public:
  explicit TokenExchange(const Credentials& credentials) : credentials_(credentials) {}

  // The server's side. The reason is why it cannot accept this answer, if it cannot.
  Message challenge();
  std::optional<std::string> reason_to_refuse(const Message& answer);
  Message welcome() const;

  // The caller's side.
  Message hello(const proto::Challenge& challenge);
  bool trusts(const proto::Welcome& answer) const;

  bool has_begun() const { return !server_nonce_.empty(); }

 private:
  std::string text_to_prove(std::string_view speaker) const;

  const Credentials& credentials_;
  std::string server_nonce_;
  std::string caller_nonce_;
};

// A trainer's Hello also says which job it is in, and as what.
void describe_trainer(const Job& job, int rank, int server_index, proto::Hello& hello);
std::optional<std::string> reason_to_refuse_trainer(const Job& job, int server_index,
                                                    const proto::Hello& hello);

Message failure_message(const std::string& reason, bool refused = false);

}  // namespace flotilla
