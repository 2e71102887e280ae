#include "flotilla/deploy/launcher/torch_variables.h"

#include <algorithm>

#include "flotilla/pserver/net/address/resolver.h"
#include "flotilla/runtime/base/environment.h"

namespace flotilla {
namespace {

// Returns nothing for a host that is given by name, so that no start waits for a name server.
std::optional<std::string> interface_of(const std::string& host) {
  const std::vector<Address> addresses = numeric_addresses(host);
  return addresses.empty() ? std::nullopt : addresses.front().interface_name();
}

}  // namespace

std::map<std::string, std::string> torch_variables(const ProcessGroup& trainers, int rank) {
  const std::vector<int>& local = trainers.local_indices;
  std::map<std::string, std::string> variables = {
      {"RANK", std::to_string(rank)},
      {"WORLD_SIZE", std::to_string(trainers.endpoints.size())},
      {"LOCAL_RANK", std::to_string(std::ranges::find(local, rank) - local.begin())},
      {"LOCAL_WORLD_SIZE", std::to_string(local.size())}};
  const std::string& master = trainers.endpoints.front();
  if (master.empty()) return variables;
  variables["MASTER_ADDR"] = host_of(master);
  variables["MASTER_PORT"] = std::to_string(port_of(master));
  // Gloo would listen on the address of the machine's name, even in a job on loopback.
  constexpr const char* kGlooInterface = "GLOO_SOCKET_IFNAME";
  const std::optional<std::string> name = interface_of(host_of(trainers.endpoints[rank]));
  if (name && !environment(kGlooInterface)) variables[kGlooInterface] = *name;
  return variables;
}

}  // namespace flotilla
