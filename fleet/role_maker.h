// Role makers tell a process what it is in a job, and where the servers are.
#pragma once

#include <string>
#include <vector>

namespace flotilla {

enum class Role { kWorker, kServer };

struct RoleOptions {
  int current_id = 0;  // Among the processes of this role.
  Role role = Role::kWorker;
  int worker_num = 0;                              // 0 stands for the length of worker_endpoints.
  std::vector<std::string> server_endpoints = {};  // "host:port", in the same order everywhere.
  std::vector<std::string> worker_endpoints = {};  // Optional: trainers listen on nothing.
  std::string job_id = {};                         // Servers refuse trainers with another.
};

// A cheap value. Copying a derived class to a RoleMaker loses nothing.
class RoleMaker {
 protected:
  explicit RoleMaker(RoleOptions options) : options_(std::move(options)) {}

 private:
  friend class Fleet;

  RoleOptions options_;
};

class UserDefinedRoleMaker : public RoleMaker {
 public:
  explicit UserDefinedRoleMaker(const RoleOptions& options);
};

// Reads Fleet's environment variables, which docs/clusters.md lists. With no role and no peers in
// them, the process is the only trainer and holds the parameters itself.
class PaddleCloudRoleMaker : public RoleMaker {
 public:
  PaddleCloudRoleMaker();
};

}  // namespace flotilla
