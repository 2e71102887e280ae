#pragma once

#include <deque>
#include <functional>
#include <future>

#include "flotilla/flotilla.h"
#include "flotilla/pserver/net/address/reserved_port.h"

namespace flotilla {

// A job whose processes are threads, which talk over real gRPC on loopback.
class ThreadCluster {
 public:
  // What one process does with a Fleet that has had `init`.
  using Main = std::function<void(Fleet&)>;

  ThreadCluster(int servers, int trainers) : ports_(servers), trainers_(trainers) {}

  std::vector<std::string> endpoints() const;
  RoleOptions role(Role role, int index) const;

  // The future rethrows what `main` throws.
  static std::future<void> start(const RoleOptions& role, const Main& main);

  // Runs `main` as every process, or as a lone one if there are no servers.
  void run(const Main& main) const;

 private:
  std::deque<ReservedPort> ports_;
  int trainers_;
};

// After minimize: serves and returns false, or starts a trainer and returns true.
bool serve_or_join(Fleet& fleet);

}  // namespace flotilla
