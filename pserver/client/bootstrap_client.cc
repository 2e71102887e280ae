#include "flotilla/pserver/client/bootstrap_client.h"

#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/client/server_links.h"
#include "flotilla/pserver/protocol/wait_notices.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/byte_tensor.h"

namespace flotilla {
namespace {

void write_value(const std::function<std::string()>& write, ControlClient& server) try {
  Message message;
  message.envelope.mutable_bootstrap_value();
  message.tensors = {tensor_of_bytes(write())};
  server.send(std::move(message));
} catch (const std::exception& error) {
  server.abort(error.what());
  throw;
}

Message bootstrap_request(const Job& job, const std::string& own_name, bool can_write) {
  Message request;
  request.envelope.mutable_bootstrap_request()->set_job_id(job.id);
  request.envelope.mutable_bootstrap_request()->set_can_write(can_write);
  request.envelope.mutable_bootstrap_request()->set_caller_name(own_name);
  return request;
}

std::optional<std::string> value_in(const std::optional<Message>& answer) {
  if (!answer || !answer->envelope.has_bootstrap_value() || answer->tensors.size() != 1)
    return std::nullopt;
  return std::string(bytes_in_tensor(answer->tensors.front()));
}

}  // namespace

BootstrapSources::BootstrapSources(const Job& job, const std::string& own_name,
                                   std::optional<int> own_server) {
  const Message request = bootstrap_request(job, own_name, /*can_write=*/false);
  for (int server = 1; server < job.server_count() && job.replicas > 1; ++server) {
    if (server == own_server) continue;
    clients_.emplace_back(job.server_name(server), job.server_endpoints[server], credentials_,
                          job.timeout_seconds, request, proto::ChallengeRequest::BOOTSTRAP);
  }
}

std::optional<std::string> BootstrapSources::poll() {
  if (clients_.empty()) return std::nullopt;
  clients_.splice(clients_.end(), clients_, clients_.begin());
  try {
    return value_in(clients_.back().poll());
  } catch (const Error& error) {
    // A server that has the value is of the job, so its refusal counts. Its loss does not.
    if (error.code() == ErrorCode::kConfiguration) throw;
    clients_.pop_back();
    return std::nullopt;
  }
}

std::string fetch_bootstrap_value(const Job& job, const std::string& own_name,
                                  const std::function<std::string()>& write,
                                  BootstrapSources& others, const Cancellation& cancellation) {
  log(LogLevel::kDebug, "{} is connecting to {}, for trainer 0's plan", own_name,
      job.server_name(0));
  const Credentials credentials = Credentials::from_environment();
  ControlClient server(job.server_name(0), job.server_endpoints.at(0), credentials,
                       job.timeout_seconds, bootstrap_request(job, own_name, write != nullptr),
                       proto::ChallengeRequest::BOOTSTRAP);
  for (WaitNotices notices;;) {
    cancellation.check();
    notices.log_if_due(
        [&] { return (write ? "" : "trainer 0 to plan the job, or for ") + job.server_name(0); });
    if (std::optional<std::string> value = others.poll()) return *std::move(value);
    const std::optional<Message> answer = server.poll();
    if (!answer) continue;
    if (std::optional<std::string> value = value_in(answer)) return *std::move(value);
    if (!write || !answer->envelope.has_bootstrap_order()) fail_out_of_turn(job, 0);
    write_value(write, server);
  }
}

}  // namespace flotilla
