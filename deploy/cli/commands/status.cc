// Asks a job's servers how it is going.
#include <algorithm>
#include <deque>

#include "flotilla/deploy/cli/commands/commands.h"
#include "flotilla/deploy/cli/commands/status_report.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/awake_clock.h"

namespace flotilla {
namespace {

// Polls once. Returns whether the report is complete.
bool collect(ControlClient& visit, ServerReport& report) try {
  if (report.status || report.error) return true;
  if (const std::optional<Message> answer = visit.poll()) report.status = answer->envelope.status();
  return report.status.has_value();
} catch (const Error& error) {
  report.error = error;
  return true;
}

}  // namespace

int print_status(const StatusOptions& options) {
  if (options.servers.empty())
    fail(ErrorCode::kConfiguration, "status needs --servers; the job's launcher logged them");
  expect_distinct_endpoints(options.servers, "--servers");
  const Credentials credentials = Credentials::from_environment();
  Message request;
  request.envelope.mutable_status_request();
  std::deque<ControlClient> visits;
  std::vector<ServerReport> reports;
  for (const std::string& endpoint : options.servers) {
    visits.emplace_back("the server at " + endpoint, endpoint, credentials, options.timeout_seconds,
                        request);
    reports.push_back({endpoint});
  }

  // A server that is writing a checkpoint keeps its link alive, but answers only afterwards.
  constexpr double kSpareSeconds = 0.5;  // For a link's own account of a silent server.
  AwakeClock clock;
  for (bool is_complete = false;
       !is_complete && clock.seconds() < options.timeout_seconds + kSpareSeconds;) {
    is_complete = true;
    for (size_t i = 0; i < reports.size(); ++i)
      is_complete = collect(visits[i], reports[i]) && is_complete;
  }
  int code = kExitDone;
  for (ServerReport& report : reports) {
    if (report.status) continue;
    const Error error = report.error.value_or(Error(
        ErrorCode::kPeerLost, fmt::format("the server at {} was too busy to answer within {} s",
                                          report.endpoint, options.timeout_seconds)));
    report.error = error;
    fmt::print(stderr, "flotilla: {}\n", error.what());
    code = std::max(code, error.code() == ErrorCode::kConfiguration ? kExitUsage : kExitFailed);
  }
  print_result(options.as_json ? json_text(status_json(reports)) : status_tables(reports));
  return code;
}

}  // namespace flotilla
