#pragma once

#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/pserver/monitoring/traffic_stats.h"
#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/pserver/net/rpc/control_client_gate.h"
#include "flotilla/pserver/server/dispatcher.h"
#include "flotilla/pserver/server/trainer_registry.h"
#include "flotilla/pserver/store/parameter_store.h"

namespace flotilla {

// If this variable is 1, a server answers `flotilla status` without checking the token.
inline constexpr const char* kOpenStatusVariable = "FLOTILLA_OPEN_STATUS";

// Tells `flotilla status` and Prometheus how one server is doing. It changes nothing in the job.
// Only the server's thread uses it. `now` is in seconds since the server started.
class StatusService {
 public:
  // The parts of the server that the status is read from. They must outlive the service.
  struct Sources {
    const Job& job;
    int server_index;
    const TrafficStats& traffic;
    const TrainerRegistry& trainers;
    const Dispatcher& dispatcher;
    const ParameterStore& store;
  };

  // `address` is where the transport listens. The metrics page, if the user asked for one, is
  // served on the same host unless FLOTILLA_METRICS_HOST gives another.
  StatusService(const Sources& sources, Credentials credentials, Transport& transport,
                const std::string& address, const WaitLimit& wait_limit);

  // Handles the event and returns true if it comes from a control client. Otherwise returns false.
  bool handle_control_event(const LinkEvent& event, double now);

  // Updates the metrics page, at most four times a second. Call it often.
  void refresh(double now);

 private:
  proto::ServerStatus status(double now) const;

  Sources sources_;
  Credentials credentials_;
  Transport& transport_;
  ControlClientGate gate_{credentials_, transport_};
  std::optional<MetricsPage> page_;
  double last_refresh_ = 0;
};

}  // namespace flotilla
