#pragma once

#include "flotilla/pserver/access/reception.h"
#include "flotilla/pserver/access/roster.h"
#include "flotilla/pserver/dispatcher.h"
#include "flotilla/pserver/network/address.h"
#include "flotilla/pserver/parameter_store.h"
#include "flotilla/pserver/watch/activity.h"
#include "flotilla/pserver/watch/metrics_page.h"

namespace flotilla {

// Set to 1, it lets `flotilla status` in without the token.
inline constexpr const char* kOpenStatusVariable = "FLOTILLA_OPEN_STATUS";

// Tells `flotilla status` and Prometheus how one server is doing. It changes nothing in the job.
class Lookout {
 public:
  struct Subject {
    const Job& job;
    int server_index;
    const Activity& activity;
    const Roster& roster;
    const Dispatcher& dispatcher;
    const ParameterStore& store;
  };

  // `address` is where the transport listens.
  Lookout(const Subject& subject, Credentials credentials, Transport& transport,
          const std::string& address, const Patience& patience);

  // Returns whether the event was a visitor's.
  bool attend(const LinkEvent& event, double now);

  // Call it often.
  void refresh(double now);

 private:
  proto::ServerStatus status(double now) const;

  Subject subject_;
  Credentials credentials_;
  Transport& transport_;
  Reception reception_{credentials_, transport_};
  std::optional<MetricsPage> page_;
  double last_refresh_ = 0;
};

}  // namespace flotilla
