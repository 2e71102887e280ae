#pragma once

#include <functional>

#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/pserver/net/rpc/control_client_gate.h"
#include "flotilla/pserver/server/server.h"

namespace flotilla {

// If this variable is 1, a server answers `flotilla status` without checking the token.
inline constexpr const char* kOpenStatusVariable = "FLOTILLA_OPEN_STATUS";

// Tells `flotilla status` and Prometheus how one server is doing. It changes nothing in the job.
// Only the server's thread uses it.
class StatusService {
 public:
  // `source` gives the status but for the server's index and memory. The metrics page, if the user
  // asked for one, is served on the host of the options' port unless FLOTILLA_METRICS_HOST gives
  // another. That port must outlive the service.
  StatusService(const Job& job, int server_index, std::function<proto::ServerStatus()> source,
                const ServerOptions& options);

  // Handles the event and returns true if it comes from a control client. Otherwise returns false.
  bool handle_control_event(const LinkEvent& event);

  // Updates the metrics page, at most four times a second. Call it often, with any clock's seconds.
  void refresh(double now);

 private:
  proto::ServerStatus status() const;

  int server_index_;
  std::function<proto::ServerStatus()> source_;
  Credentials credentials_;
  Transport& transport_;
  ControlClientGate gate_{credentials_, transport_};
  std::optional<MetricsPage> page_;
  double last_refresh_ = 0;
};

}  // namespace flotilla
