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

// The variable's port, plus one for each earlier server on the same host. None if it is unset.
std::optional<int> metrics_port(const Job& job, int server_index);

// Serves the latest status to Prometheus at /metrics, from a thread of its own.
class MetricsPage {
 public:
  // Throws if it cannot listen there.
  MetricsPage(const std::string& endpoint, proto::ServerStatus status);
  ~MetricsPage();

  void show(proto::ServerStatus status);

 private:
  class Latest;

  std::shared_ptr<Latest> latest_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace flotilla
