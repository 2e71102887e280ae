#include "flotilla/pserver/net/auth/handshake.h"

namespace flotilla {

// A proof is good for one speaker on one link.
std::string TokenExchange::text_to_prove(std::string_view speaker) const {
  return fmt::format("{} {} {} {}", speaker, server_nonce_.size(), server_nonce_, caller_nonce_);
}

Message TokenExchange::challenge() {
  Message message;
  message.envelope.mutable_challenge()->set_nonce(server_nonce_ = random_secret());
  return message;
}

std::optional<std::string> TokenExchange::reason_to_refuse(const Message& answer) {
  if (!answer.envelope.has_hello()) return "it did not say who it is";
  const proto::Hello& hello = answer.envelope.hello();
  if (hello.protocol_version() != kProtocolVersion) {
    return fmt::format("the protocol version is {} on the caller and {} on the server",
                       hello.protocol_version(), kProtocolVersion);
  }
  if (!has_begun()) return "it did not wait for the challenge";
  caller_nonce_ = hello.nonce();
  if (credentials_.accepts(hello.proof(), text_to_prove("caller"))) return std::nullopt;
  if (credentials_.token.empty())
    return "it has a token in FLOTILLA_JOB_TOKEN, and the server has none";
  return fmt::format("its token is {}; FLOTILLA_JOB_TOKEN must be the same in every process",
                     hello.proof().empty() ? "missing" : "wrong");
}

Message TokenExchange::welcome() const {
  Message message;
  message.envelope.mutable_welcome()->set_proof(credentials_.proof_for(text_to_prove("server")));
  return message;
}

Message TokenExchange::hello(const proto::Challenge& challenge) {
  server_nonce_ = challenge.nonce();
  Message message;
  proto::Hello& hello = *message.envelope.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_nonce(caller_nonce_ = random_secret());
  hello.set_proof(credentials_.proof_for(text_to_prove("caller")));
  return message;
}

bool TokenExchange::trusts(const proto::Welcome& answer) const {
  return credentials_.accepts(answer.proof(), text_to_prove("server"));
}

void describe_trainer(const Job& job, int rank, int server_index, proto::Hello& hello) {
  hello.set_job_id(job.id);
  hello.set_rank(rank);
  hello.set_trainer_count(job.trainer_count);
  hello.set_server_index(server_index);
  hello.set_server_count(job.server_count());
  hello.set_fingerprint(job.fingerprint);
  hello.set_keeps_checkpoints(job.keeps_checkpoints);
}

std::optional<std::string> reason_to_refuse_trainer(const Job& job, int server_index,
                                                    const proto::Hello& hello) {
  const auto differs = [](const char* what, const auto& theirs, const auto& ours) {
    return fmt::format("{} is {} on the trainer and {} on the server", what, theirs, ours);
  };
  if (hello.job_id() != job.id) {
    return fmt::format("the server's job id is not {}", quote(hello.job_id()));
  }
  if (hello.trainer_count() != job.trainer_count) {
    return differs("the number of trainers", hello.trainer_count(), job.trainer_count);
  }
  if (hello.server_count() != job.server_count()) {
    return differs("the number of servers", hello.server_count(), job.server_count());
  }
  if (hello.server_index() != server_index) {
    return differs("this server's place in the list of servers", hello.server_index(),
                   server_index);
  }
  if (hello.rank() < 0 || hello.rank() >= job.trainer_count) {
    return fmt::format("there is no rank {} among {} trainers", hello.rank(), job.trainer_count);
  }
  if (hello.fingerprint() != job.fingerprint) {
    return "their programs differ; every process must build the same model, optimizer and "
           "strategy, with the same seed and options";
  }
  if (hello.keeps_checkpoints() != job.keeps_checkpoints) {
    return fmt::format("only the {} keeps checkpoints; every process must have the same options",
                       job.keeps_checkpoints ? "server" : "trainer");
  }
  return std::nullopt;
}

Message failure_message(const std::string& reason, bool refused) {
  Message message;
  message.envelope.mutable_failure()->set_reason(reason);
  message.envelope.mutable_failure()->set_refused(refused);
  return message;
}

}  // namespace flotilla
