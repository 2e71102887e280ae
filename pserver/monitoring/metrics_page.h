#pragma once

#include <memory>
#include <optional>

#include "flotilla/proto/watch.pb.h"
#include "flotilla/pserver/protocol/job.h"

namespace prometheus {
class Exposer;
}

namespace flotilla {

inline constexpr const char* kMetricsPortVariable = "FLOTILLA_METRICS_PORT";
inline constexpr const char* kMetricsHostVariable = "FLOTILLA_METRICS_HOST";

// Returns the port in FLOTILLA_METRICS_PORT, plus one for each earlier server on the same host.
// Returns nothing if the variable is not set.
std::optional<int> metrics_port(const Job& job, int server_index);

// Serves a server's latest status to Prometheus at /metrics. The web server has threads of its own,
// which read only a copy of the status, so a scrape never waits for training.
class MetricsPage {
 public:
  // Throws kIo if it cannot listen on the endpoint.
  MetricsPage(const std::string& endpoint, proto::ServerStatus status);
  ~MetricsPage();

  // Replaces the status that the page shows. It is thread-safe.
  void update(proto::ServerStatus status);

 private:
  class Collector;

  std::shared_ptr<Collector> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace flotilla
