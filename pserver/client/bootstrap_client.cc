#include "flotilla/pserver/client/bootstrap_client.h"

#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/client/wait_notices.h"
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

}  // namespace

std::string fetch_bootstrap_value(const Job& job, const std::string& own_name,
                                  const std::function<std::string()>& write,
                                  const Cancellation& cancellation) {
  Message request;
  request.envelope.mutable_bootstrap_request()->set_job_id(job.id);
  request.envelope.mutable_bootstrap_request()->set_can_write(write != nullptr);
  request.envelope.mutable_bootstrap_request()->set_caller_name(own_name);
  log(LogLevel::kDebug, "{} is connecting to {}, for trainer 0's plan", own_name,
      job.server_name(0));
  const Credentials credentials = Credentials::from_environment();
  ControlClient server(job.server_name(0), job.server_endpoints.at(0), credentials,
                       job.timeout_seconds, std::move(request), proto::ChallengeRequest::BOOTSTRAP);
  for (WaitNotices notices;;) {
    cancellation.check();
    notices.log_if_due(write ? "" : "trainer 0 to plan the job, or for ", job, 0);
    const std::optional<Message> answer = server.poll();
    if (!answer) continue;
    if (answer->envelope.has_bootstrap_value() && answer->tensors.size() == 1)
      return std::string(bytes_in_tensor(answer->tensors.front()));
    if (!write || !answer->envelope.has_bootstrap_order())
      fail(ErrorCode::kBadData, "{} answered out of turn", job.server_name(0));
    write_value(write, server);
  }
}

}  // namespace flotilla
