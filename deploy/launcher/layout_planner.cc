#include "flotilla/deploy/launcher/layout_planner.h"

#include <algorithm>
#include <map>
#include <set>

#include "flotilla/fleet/fleet.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr int kPaddleFirstPort = 6170;

// Gives a port to each trainer that is listed as a bare host. Flotilla listens on none of them, and
// leaves trainer 0's to PyTorch.
Endpoints with_ports(Endpoints trainers, int first_port) {
  for (int i = 0; i < std::ssize(trainers); ++i) {
    if (parse_number<int>(trainers[i]))
      fail(ErrorCode::kConfiguration, "--workers lists hosts; for a count, use --worker-num");
    if (is_host(trainers[i]))
      trainers[i] = endpoint_at(trainers[i], 1 + (first_port + i - 1) % UINT16_MAX);
    expect_endpoint(trainers[i], "--workers");
  }
  return trainers;
}

// A scheduler's operator has already assigned this machine one process, through the environment.
JobLayout layout_of_given_role() {
  Fleet fleet;
  fleet.init(PaddleCloudRoleMaker());
  JobLayout layout{{fleet.server_endpoints()}, {fleet.worker_endpoints()}};
  if (layout.trainers.endpoints.empty()) layout.trainers.endpoints.resize(fleet.worker_num());
  (fleet.is_server() ? layout.servers : layout.trainers).local_indices = {fleet.worker_index()};
  return layout;
}

// The other trainers of a running job are not known, and need not be.
JobLayout layout_to_join(const ClusterOptions& options, int first_rank) {
  expect_distinct_endpoints(options.servers, "--servers");
  JobLayout layout{{options.servers}, {Endpoints(first_rank + options.worker_num.value_or(1))}};
  for (int rank = first_rank; rank < std::ssize(layout.trainers.endpoints); ++rank)
    layout.trainers.local_indices.push_back(rank);
  return layout;
}

bool share_an_address(const std::vector<Address>& some, const std::vector<Address>& others) {
  return std::ranges::find_first_of(some, others, {}, &Address::text, &Address::text) != some.end();
}

}  // namespace

proto::Join LayoutPlanner::join_request() {
  proto::Join join;
  join.set_job_id(options_.job_id);
  join.set_size(options_.nnodes.value_or(1));
  if (options_.rank) join.set_rank(*options_.rank);
  join.set_host(options_.host);
  // Kubeflow gives a pod only the count of its own role, and means that it runs none of the other
  // role. So the default process of a role without a count is only a spare.
  const auto fill = [&](proto::Join::Offer& role, std::optional<int> count,
                        std::optional<int> other) {
    for (int i = 0; i < count.value_or(1); ++i) role.add_ports(next_port());
    role.set_is_spare(!count && other.value_or(0) != 0);
  };
  fill(*join.mutable_servers(), options_.server_num, options_.worker_num);
  fill(*join.mutable_trainers(), options_.worker_num, options_.server_num);
  return join;
}

JobLayout LayoutPlanner::layout(const WaitLimit& wait_limit) {
  if (!options_.is_given() && environment("TRAINING_ROLE")) return layout_of_given_role();
  if (options_.join) return layout_to_join(options_, *options_.join);
  JobLayout layout{
      {options_.servers},
      {with_ports(options_.workers, kPaddleFirstPort + static_cast<int>(options_.servers.size()))}};
  if (!options_.servers.empty()) expect_distinct_endpoints(options_.servers, "--servers");
  for (ProcessGroup* group : {&layout.servers, &layout.trainers})
    group->local_indices = local_indices_in(group->endpoints, wait_limit);
  if (options_.servers.empty() || options_.workers.empty()) {
    if (!layout.is_all_local())
      fail(ErrorCode::kConfiguration,
           "a job on several machines needs both --servers and --workers");
    if (options_.servers.empty())
      layout.servers = group_on_loopback(options_.server_num.value_or(1));
    if (options_.workers.empty())
      layout.trainers = group_on_loopback(options_.worker_num.value_or(1));
  }
  const size_t most_local =
      std::max(layout.servers.local_indices.size(), layout.trainers.local_indices.size());
  if (most_local == 0 || most_local > kMostOfEachRoleOnAMachine) {
    fail(ErrorCode::kConfiguration, "{} of --servers and --workers is on {}",
         most_local == 0 ? "none" : "too much",
         options_.host.empty() ? "this machine; --host says which are"
                               : quote(options_.host) + ", which --host or POD_IP gives");
  }
  return layout;
}

int LayoutPlanner::next_port() {
  return options_.start_port ? *options_.start_port + ports_taken_++
                             : reserved_.emplace_back().number();
}

ProcessGroup LayoutPlanner::group_on_loopback(int count) {
  ProcessGroup group;
  for (int i = 0; i < count; ++i) {
    group.endpoints.push_back(endpoint_at(kLoopback, next_port()));
    group.local_indices.push_back(i);
  }
  return group;
}

// A host is local if --host spells it the same. If --host spells no listed host, their addresses
// are compared. Without --host, or if the job has one host, this machine's own addresses are used.
std::vector<int> LayoutPlanner::local_indices_in(const Endpoints& list,
                                                 const WaitLimit& wait_limit) const {
  std::set<std::string> hosts;
  for (const Endpoints& all : {options_.servers, with_ports(options_.workers, 1)})
    std::ranges::transform(all, std::inserter(hosts, hosts.end()), host_of);
  const std::string& given = options_.host;
  const auto is_local = [&](const std::string& host) {
    if (hosts.contains(given)) return host == given;
    const std::vector<Address> addresses = resolve(host, wait_limit);
    if (given.empty() || hosts.size() == 1)
      return std::ranges::any_of(addresses, &Address::is_local);
    return share_an_address(addresses, resolve(given, wait_limit));
  };
  std::map<std::string, bool> is_local_by_host;
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(list); ++i) {
    const auto [entry, is_new] = is_local_by_host.try_emplace(host_of(list[i]));
    if (is_new) entry->second = is_local(entry->first);
    if (entry->second) indices.push_back(i);
  }
  return indices;
}

}  // namespace flotilla
