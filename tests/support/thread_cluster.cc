#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {

std::vector<std::string> ThreadCluster::endpoints() const {
  std::vector<std::string> list;
  list.reserve(ports_.size());
  for (const ReservedPort& port : ports_)
    list.push_back("127.0.0.1:" + std::to_string(port.number()));
  return list;
}

RoleOptions ThreadCluster::role(Role role, int index) const {
  return {
      .current_id = index, .role = role, .worker_num = trainers_, .server_endpoints = endpoints()};
}

std::future<void> ThreadCluster::start(const RoleOptions& role, const Main& main) {
  return std::async(std::launch::async, [role, main] {
    Fleet fleet;
    if (role.server_endpoints.empty()) {
      fleet.init();
    } else {
      fleet.init(UserDefinedRoleMaker(role));
    }
    main(fleet);
  });
}

void ThreadCluster::run(const Main& main) const {
  std::vector<std::future<void>> processes;
  processes.reserve(trainers_ + ports_.size());
  for (int i = 0; i < trainers_; ++i) processes.push_back(start(role(Role::kWorker, i), main));
  for (int i = 0; i < std::ssize(ports_); ++i)
    processes.push_back(start(role(Role::kServer, i), main));
  for (std::future<void>& process : processes) process.get();
}

bool serve_or_join(Fleet& fleet) {
  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return false;
  }

  fleet.init_worker();
  return true;
}

}  // namespace flotilla
