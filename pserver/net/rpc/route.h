#pragma once

#include <grpcpp/channel.h>

#include <future>

#include "flotilla/pserver/net/auth/credentials.h"

namespace flotilla {

// The way to one endpoint, on a connection of its own. It asks the system for a name's addresses,
// as servers do: gRPC's own resolver knows only files and DNS, and waits for both.
class Route {
 public:
  Route(std::string endpoint, std::optional<TlsFiles> tls);

  // None until the name has resolved. It does not wait.
  std::shared_ptr<grpc::Channel> channel();

  // After a failure: the name may have come to be, or have moved.
  void look_up_again();

  // To the same addresses, with no look-up, on a new connection.
  Route parallel() const;

  bool has_tls() const { return tls_.has_value(); }

 private:
  std::string endpoint_;
  std::optional<TlsFiles> tls_;
  std::string target_;  // The addresses, as gRPC spells them.
  bool is_fixed_;
  std::shared_ptr<grpc::Channel> channel_;
  std::future<std::string> lookup_;
  std::chrono::steady_clock::time_point next_lookup_;
};

}  // namespace flotilla
