#include "flotilla/pserver/access/listening_address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/log.h"
#include "flotilla/runtime/text.h"

namespace flotilla {
namespace {

bool is_loopback(const addrinfo& address) {
  if (address.ai_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr);
  const in_addr_t number = reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr.s_addr;
  return ntohl(number) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// The errno of binding it, or 0. gRPC would not say, and is content with one of a name's addresses.
int try_to_bind(const addrinfo& address) {
  const int trial = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (trial < 0) return errno;
  const int yes = 1;
  setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const int error = bind(trial, address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  close(trial);
  return error;
}

void expect_guarded(const std::string& address, const Credentials& credentials) {
  if (!credentials.token.empty() || credentials.tls) return;
  if (!credentials.may_be_open) {
    fail(ErrorCode::kConfiguration,
         "anybody who can reach {} could read and change the model. Give every process of the job "
         "the same secret in FLOTILLA_JOB_TOKEN, or mutual TLS with FLOTILLA_TLS_CA, "
         "FLOTILLA_TLS_CERT and FLOTILLA_TLS_KEY. To go without, set FLOTILLA_INSECURE=1",
         printable(address));
  }
  log(LogLevel::kWarning, "FLOTILLA_INSECURE is set, so anybody who can reach {} may join",
      printable(address));
}

}  // namespace

std::string listening_address(const std::string& endpoint, const Credentials& credentials) {
  const size_t colon = endpoint.rfind(':');
  const std::string port = endpoint.substr(colon + 1);
  std::string host(trim(environment("FLOTILLA_BIND_ADDRESS").value_or(endpoint.substr(0, colon))));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  std::string address =
      (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + port;
  const auto refuse = [&](ErrorCode code, const char* cause) {
    fail(code, "cannot listen on {}: {}", printable(address), cause);
  };

  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &first); error != 0)
    refuse(ErrorCode::kConfiguration, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  bool is_local = true;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next)
    is_local = is_local && is_loopback(*one);
  if (!is_local) expect_guarded(address, credentials);
  int failure = -1;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    const int error = try_to_bind(*one);
    if (error == EADDRINUSE) refuse(ErrorCode::kIo, "the port is in use");
    if (failure != 0) failure = error;
  }
  if (failure == EADDRNOTAVAIL) {
    refuse(ErrorCode::kConfiguration,
           "that is not an address of this machine; if it is forwarded here, set "
           "FLOTILLA_BIND_ADDRESS to one that is");
  }
  if (failure != 0) refuse(ErrorCode::kIo, std::strerror(failure));
  return address;
}

}  // namespace flotilla
