#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "flotilla/pserver/net/auth/credentials.h"
#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Checks that both ends of one link have the job's token, without sending the token:
//
//   1. The server sends a Challenge with a random nonce.
//   2. The caller answers with a Hello, which has a nonce of its own and the caller's proof.
//   3. The server checks that proof, and sends a Welcome with the server's proof.
//   4. The caller checks that proof.
//
// A proof is an HMAC of both nonces under the token, and is empty if there is no token.
//
// Each end keeps one TokenCheck for each link, and sends the messages itself. The credentials must
// outlive it. It is not thread-safe.
class TokenCheck {
 public:
  explicit TokenCheck(const Credentials& credentials) : credentials_(credentials) {}

  // The server calls these three in order. `reason_to_refuse` returns nothing if the answer is a
  // Hello with the right protocol version and proof.
  Message challenge();
  std::optional<std::string> reason_to_refuse(const Message& answer);
  Message welcome() const;

  // The caller calls these two in order.
  Message hello(const proto::Challenge& challenge);
  bool server_has_token(const proto::Welcome& answer) const;

  // Returns whether the Challenge has been made, on a server, or received, on a caller.
  bool has_challenge() const { return !server_nonce_.empty(); }

 private:
  std::string proof_of(std::string_view sender) const;
  bool is_proof_of(std::string_view sender, std::string_view proof) const;

  const Credentials& credentials_;
  std::string server_nonce_;
  std::string caller_nonce_;
};

}  // namespace flotilla
