#include "flotilla/pserver/net/auth/listening_address.h"

#include <algorithm>
#include <cstring>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {

void expect_access_control(const std::string& endpoint, const Credentials& credentials) {
  if (credentials.restricts_access() || credentials.allows_insecure) return;
  fail(ErrorCode::kConfiguration,
       "anybody who can reach {} could read and change the model. Give every process of the job "
       "the same secret in FLOTILLA_JOB_TOKEN, or mutual TLS with FLOTILLA_TLS_CA, "
       "FLOTILLA_TLS_CERT and FLOTILLA_TLS_KEY. To go without, set FLOTILLA_INSECURE=1",
       printable(endpoint));
}

std::string listening_address(const std::string& endpoint, const Credentials& credentials,
                              const WaitLimit& wait_limit) {
  const std::string host(trim(environment(kBindVariable).value_or(host_of(endpoint))));
  if (!is_host(host))
    fail(ErrorCode::kConfiguration, "{} is {}; it must be a host, with no port", kBindVariable,
         quote(host));
  std::string listening = endpoint_at(host, port_of(endpoint));
  const auto fail_to_listen = [&](ErrorCode code, const char* cause) {
    fail(code, "cannot listen on {}: {}", printable(listening), cause);
  };

  const std::vector<Address> addresses = resolve(without_brackets(host), wait_limit);
  if (!std::ranges::all_of(addresses, &Address::is_loopback)) {
    expect_access_control(listening, credentials);
    if (!credentials.restricts_access())
      log(LogLevel::kWarning, "FLOTILLA_INSECURE is set, so anybody who can reach {} may join",
          printable(listening));
  }
  // gRPC would not say why it cannot listen, so each address is tried here first. As for gRPC, one
  // usable address is enough: `failure` stays 0 once an address has worked.
  int failure = -1;
  for (const Address& address : addresses) {
    const int error = address.try_to_bind(port_of(endpoint));
    if (error == EADDRINUSE) fail_to_listen(ErrorCode::kIo, "the port is in use");
    if (failure != 0) failure = error;
  }
  if (failure == EADDRNOTAVAIL) {
    fail_to_listen(ErrorCode::kConfiguration,
                   "that is not an address of this machine; if it is forwarded here, set "
                   "FLOTILLA_BIND_ADDRESS to one that is");
  }
  if (failure != 0) fail_to_listen(ErrorCode::kConfiguration, std::strerror(failure));
  return listening;
}

}  // namespace flotilla
