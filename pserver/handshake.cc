#include "flotilla/pserver/handshake.h"

namespace flotilla {

Message hello_message(const Job& job, int rank, int server_index) {
  Message message;
  proto::Hello& hello = *message.envelope.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_job_id(job.id);
  hello.set_rank(rank);
  hello.set_trainer_count(job.trainer_count);
  hello.set_server_index(server_index);
  hello.set_server_count(job.server_count());
  hello.set_fingerprint(job.fingerprint);
  return message;
}

std::optional<std::string> reason_to_refuse(const Message& first, const Job& job,
                                            int server_index) {
  if (!first.envelope.has_hello()) return "its first message is not a Hello";
  const proto::Hello& hello = first.envelope.hello();
  const auto differs = [](const char* what, const auto& theirs, const auto& ours) {
    return fmt::format("{} is {} on the trainer and {} on the server", what, theirs, ours);
  };
  if (hello.protocol_version() != kProtocolVersion) {
    return differs("the protocol version", hello.protocol_version(), kProtocolVersion);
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
           "strategy, with the same seed";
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
