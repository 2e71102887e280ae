#include "flotilla/pserver/server/status_service.h"

#include <unistd.h>

#include <fstream>

#include "flotilla/pserver/net/address/endpoint.h"
#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla {
namespace {

constexpr double kSecondsBetweenRefreshes = 0.25;

int64_t resident_bytes() {
  int64_t pages = 0;
  // The second number in this file is the resident size.
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// Prefers an IPv4 address, since Debian builds prometheus-cpp's web server without IPv6.
Address metrics_address(const std::string& servers_host, const WaitLimit& wait_limit) {
  const std::string host = environment(kMetricsHostVariable).value_or(servers_host);
  const std::vector<Address> addresses = resolve(without_brackets(trim(host)), wait_limit);
  const auto ipv4 = std::ranges::find(addresses, false, &Address::is_ipv6);
  return ipv4 == addresses.end() ? addresses.front() : *ipv4;
}

}  // namespace

StatusService::StatusService(const Job& job, int server_index,
                             std::function<proto::ServerStatus()> source,
                             const ServerOptions& options)
    : server_index_(server_index),
      source_(std::move(source)),
      credentials_(options.port->credentials),
      transport_(options.port->transport) {
  if (environment(kOpenStatusVariable) == "1") credentials_.token.clear();
  const std::optional<int> port = metrics_port(job, server_index);
  if (!port) return;
  const WaitLimit wait_limit{job.timeout_seconds, [&] { options.cancellation->check(); }};
  const std::string endpoint =
      endpoint_at(metrics_address(host_of(options.port->address), wait_limit).text(), *port);
  page_.emplace(endpoint, status());
  log(LogLevel::kInfo, "its metrics are at http://{}/metrics", endpoint);
}

bool StatusService::handle_control_event(const LinkEvent& event) {
  if (!gate_.is_from_control_client(event)) return false;
  if (!gate_.lets_through(event) || !event.message) return true;
  if (event.message->envelope.has_status_request()) {
    Message answer;
    *answer.envelope.mutable_status() = status();
    transport_.send(event.link, std::move(answer));
    gate_.ignore_from_now_on(event.link);
  } else {
    gate_.refuse(event.link, "this is the port of a server, not of a job's master");
  }
  return true;
}

void StatusService::refresh(double now) {
  if (!page_ || now < last_refresh_ + kSecondsBetweenRefreshes) return;
  last_refresh_ = now;
  page_->update(status());
}

proto::ServerStatus StatusService::status() const {
  proto::ServerStatus status = source_();
  status.set_index(server_index_);
  status.set_resident_bytes(resident_bytes());
  return status;
}

}  // namespace flotilla
