#include "flotilla/pserver/server/status_service.h"

#include <unistd.h>

#include <fstream>

#include "flotilla/pserver/net/address/endpoint.h"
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

StatusService::StatusService(const Sources& sources, Credentials credentials, Transport& transport,
                             const std::string& address, const WaitLimit& wait_limit)
    : sources_(sources), credentials_(std::move(credentials)), transport_(transport) {
  if (environment(kOpenStatusVariable) == "1") credentials_.token.clear();
  const std::optional<int> port = metrics_port(sources.job, sources.server_index);
  if (!port) return;
  const std::string endpoint =
      endpoint_at(metrics_address(host_of(address), wait_limit).text(), *port);
  page_.emplace(endpoint, status(0));
  log(LogLevel::kInfo, "its metrics are at http://{}/metrics", endpoint);
}

bool StatusService::handle_control_event(const LinkEvent& event, double now) {
  if (!gate_.is_from_control_client(event)) return false;
  if (!gate_.lets_through(event) || !event.message) return true;
  if (event.message->envelope.has_status_request()) {
    Message answer;
    *answer.envelope.mutable_status() = status(now);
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
  page_->update(status(now));
}

proto::ServerStatus StatusService::status(double now) const {
  const auto& [job, index, traffic, trainers, dispatcher, store] = sources_;
  proto::ServerStatus status = traffic.status(now);
  status.set_index(index);
  status.set_resident_bytes(resident_bytes());
  if (index != 0 || !job.keeps_checkpoints) status.clear_checkpoint_age_seconds();
  for (const auto& [name, rows] : store.table_sizes()) {
    proto::ServerStatus::Table& table = *status.add_tables();
    table.set_name(name);
    table.set_rows(rows);
  }
  const bool is_anyone_waiting =
      std::ranges::count(status.trainers(), proto::TrainerStatus::WAITING,
                         &proto::TrainerStatus::state) != 0;
  for (const int rank : is_anyone_waiting ? dispatcher.awaited() : std::vector<int>())
    status.mutable_trainers(rank)->set_state(proto::TrainerStatus::AWAITED);
  for (int rank = 0; rank < job.trainer_count; ++rank) {
    proto::TrainerStatus& trainer = *status.mutable_trainers(rank);
    trainer.set_address(trainers.address_of(rank));
    const std::optional<double> silence = trainers.seconds_silent(rank);
    if (silence) trainer.set_seconds_since_heard(*silence);
    if (!silence) trainer.set_state(trainer.ABSENT);
    if (dispatcher.has_stopped(rank)) trainer.set_state(trainer.STOPPED);
  }
  return status;
}

}  // namespace flotilla
