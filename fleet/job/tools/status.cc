// Asks a job's servers how it is going.
#include <algorithm>
#include <deque>

#include "flotilla/fleet/job/tools/status_report.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/environment.h"

namespace flotilla::job {
namespace {

// Polls once. Returns whether the report is complete.
bool collect(ControlClient& client, ServerReport& report) try {
  if (report.status || report.error) return true;
  if (const std::optional<Message> answer = client.poll())
    report.status = answer->envelope.status();
  return report.status.has_value();
} catch (const Error& error) {
  report.error = error;
  return true;
}

}  // namespace

StatusReport status(const StatusOptions& options) {
  const Endpoints servers =
      !options.servers.empty()
          ? options.servers
          : split_endpoints(environment("PADDLE_PSERVERS_IP_PORT_LIST").value_or(""));
  if (servers.empty())
    fail(ErrorCode::kConfiguration, "status needs --servers; the job's launcher logged them");
  expect_distinct_endpoints(servers, "--servers");
  const Credentials credentials = Credentials::from_environment();
  Message request;
  request.envelope.mutable_status_request();
  std::deque<ControlClient> clients;
  std::vector<ServerReport> reports;
  for (const std::string& endpoint : servers) {
    clients.emplace_back("the server at " + endpoint, endpoint, credentials,
                         options.timeout_seconds, request);
    reports.push_back({endpoint});
  }

  // A server that is writing a checkpoint keeps its link alive, but answers only afterwards.
  constexpr double kSpareSeconds = 0.5;  // It lets a link report a silent server first.
  AwakeClock clock;
  for (bool is_complete = false;
       !is_complete && clock.seconds() < options.timeout_seconds + kSpareSeconds;) {
    is_complete = true;
    for (size_t i = 0; i < reports.size(); ++i)
      is_complete = collect(clients[i], reports[i]) && is_complete;
  }
  std::vector<Error> errors;
  for (ServerReport& report : reports) {
    if (report.status) continue;
    const Error error = report.error.value_or(Error(
        ErrorCode::kPeerLost, fmt::format("the server at {} was too busy to answer within {} s",
                                          report.endpoint, options.timeout_seconds)));
    report.error = error;
    errors.push_back(error);
  }
  return {status_tables(reports), json_text(status_json(reports)), errors};
}

}  // namespace flotilla::job
