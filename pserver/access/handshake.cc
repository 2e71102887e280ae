#include "flotilla/pserver/access/handshake.h"

namespace flotilla {
namespace {

// A proof is good for one speaker on one link.
std::string text_to_prove(std::string_view speaker, const Handshake& handshake) {
  return fmt::format("{} {} {} {}", speaker, handshake.server_nonce.size(), handshake.server_nonce,
                     handshake.trainer_nonce);
}

}  // namespace

Message Handshake::hello(int rank) {
  trainer_nonce = random_secret();
  Message message;
  proto::Hello& hello = *message.envelope.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_job_id(job.id);
  hello.set_rank(rank);
  hello.set_trainer_count(job.trainer_count);
  hello.set_server_index(server_index);
  hello.set_server_count(job.server_count());
  hello.set_fingerprint(job.fingerprint);
  hello.set_keeps_checkpoints(job.keeps_checkpoints);
  hello.set_nonce(trainer_nonce);
  hello.set_proof(credentials.proof_for(text_to_prove("trainer", *this)));
  return message;
}

std::optional<std::string> Handshake::reason_to_refuse(const Message& answer) {
  if (!answer.envelope.has_hello()) return "it did not say who it is";
  const proto::Hello& hello = answer.envelope.hello();
  const auto differs = [](const char* what, const auto& theirs, const auto& ours) {
    return fmt::format("{} is {} on the trainer and {} on the server", what, theirs, ours);
  };
  if (hello.protocol_version() != kProtocolVersion) {
    return differs("the protocol version", hello.protocol_version(), kProtocolVersion);
  }
  // A stranger learns nothing more of the job.
  trainer_nonce = hello.nonce();
  if (server_nonce.empty()) return "it did not wait for the challenge";
  if (!credentials.accepts(hello.proof(), text_to_prove("trainer", *this))) {
    if (credentials.token.empty())
      return "it has a token in FLOTILLA_JOB_TOKEN, and the server has none";
    return fmt::format("its token is {}; FLOTILLA_JOB_TOKEN must be the same in every process",
                       hello.proof().empty() ? "missing" : "wrong");
  }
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

Message Handshake::welcome(uint64_t life) const {
  Message message;
  proto::Welcome& body = *message.envelope.mutable_welcome();
  body.set_is_loaded(job.is_loaded);
  body.set_proof(credentials.proof_for(text_to_prove("server", *this)));
  body.set_life(life);
  return message;
}

bool Handshake::trusts(const proto::Welcome& answer) const {
  return credentials.accepts(answer.proof(), text_to_prove("server", *this));
}

Message failure_message(const std::string& reason, bool refused) {
  Message message;
  message.envelope.mutable_failure()->set_reason(reason);
  message.envelope.mutable_failure()->set_refused(refused);
  return message;
}

}  // namespace flotilla
