#include "flotilla/pserver/net/auth/token_check.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <array>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Message TokenCheck::challenge() {
  server_nonce_ = random_secret();
  Message message;
  message.envelope.mutable_challenge()->set_nonce(server_nonce_);
  return message;
}

std::optional<std::string> TokenCheck::reason_to_refuse(const Message& answer) {
  if (!answer.envelope.has_hello()) return "it did not say who it is";
  const proto::Hello& hello = answer.envelope.hello();
  if (hello.protocol_version() != kProtocolVersion) {
    return fmt::format("the protocol version is {} on the caller and {} on the server",
                       hello.protocol_version(), kProtocolVersion);
  }
  if (!has_challenge()) return "it did not wait for the challenge";
  caller_nonce_ = hello.nonce();
  if (is_proof_of("caller", hello.proof())) return std::nullopt;
  if (credentials_.token.empty())
    return "it has a token in FLOTILLA_JOB_TOKEN, and the server has none";
  return fmt::format("its token is {}; FLOTILLA_JOB_TOKEN must be the same in every process",
                     hello.proof().empty() ? "missing" : "wrong");
}

Message TokenCheck::welcome() const {
  Message message;
  message.envelope.mutable_welcome()->set_proof(proof_of("server"));
  return message;
}

Message TokenCheck::hello(const proto::Challenge& challenge) {
  server_nonce_ = challenge.nonce();
  caller_nonce_ = random_secret();
  Message message;
  proto::Hello& hello = *message.envelope.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_nonce(caller_nonce_);
  hello.set_proof(proof_of("caller"));
  return message;
}

bool TokenCheck::server_has_token(const proto::Welcome& answer) const {
  return is_proof_of("server", answer.proof());
}

// The signed text names the sender and both nonces, so a proof cannot be replayed on another link
// or sent back to the end that made it.
std::string TokenCheck::proof_of(std::string_view sender) const {
  const std::string& token = credentials_.token;
  if (token.empty()) return {};
  const std::string text =
      fmt::format("{} {} {} {}", sender, server_nonce_.size(), server_nonce_, caller_nonce_);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned int length = 0;
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           &length) == nullptr)
    fail(ErrorCode::kInternal, "OpenSSL cannot compute an HMAC");
  return {digest.begin(), digest.begin() + length};
}

// The comparison takes the same time wherever the proofs differ.
bool TokenCheck::is_proof_of(std::string_view sender, std::string_view proof) const {
  const std::string expected = proof_of(sender);
  return proof.size() == expected.size() &&
         CRYPTO_memcmp(proof.data(), expected.data(), expected.size()) == 0;
}

}  // namespace flotilla
