#pragma once

#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/pserver/monitoring/traffic_stats.h"
#include "flotilla/pserver/net/address/address.h"
#include "flotilla/pserver/net/rpc/authenticator.h"
#include "flotilla/pserver/server/dispatcher.h"
#include "flotilla/pserver/server/trainer_registry.h"
#include "flotilla/pserver/store/parameter_store.h"

namespace flotilla {

// Set to 1, it lets `flotilla status` in without the token.
inline constexpr const char* kOpenStatusVariable = "FLOTILLA_OPEN_STATUS";

// Tells `flotilla status` and Prometheus how one server is doing. It changes nothing in the job.
class StatusService {
 public:
  struct Subject {
    const Job& job;
    int server_index;
    const TrafficStats& activity;
    const TrainerRegistry& roster;
    const Dispatcher& dispatcher;
    const ParameterStore& store;
  };

  // `address` is where the transport listens.
  StatusService(const Subject& subject, Credentials credentials, Transport& transport,
                const std::string& address, const WaitLimit& wait_limit);

  // Returns whether the event was a visitor's.
  bool attend(const LinkEvent& event, double now);

  // Call it often.
  void refresh(double now);

 private:
  proto::ServerStatus status(double now) const;

  Subject subject_;
  Credentials credentials_;
  Transport& transport_;
  Authenticator authenticator_{credentials_, transport_};
  std::optional<MetricsPage> page_;
  double last_refresh_ = 0;
};

}  // namespace flotilla
