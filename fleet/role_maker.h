// Role makers tell a process what it is in a job, and where the servers are.
#pragma once

#include <memory>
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
  friend class MPISymetricRoleMaker;

  RoleOptions options_;
  std::shared_ptr<void> port_;  // Keeps it free for this server.
};

class UserDefinedRoleMaker : public RoleMaker {
 public:
  explicit UserDefinedRoleMaker(const RoleOptions& options);
};

// Reads Fleet's environment variables, which docs/environment.md lists. With no role and no peers
// in them, the process is the only trainer and holds the parameters itself.
class PaddleCloudRoleMaker : public RoleMaker {
 public:
  PaddleCloudRoleMaker();
};

struct MPIRoleOptions {
  std::string master = {};  // "host:port". By default PADDLE_MASTER, or as docs/mpi.md says.
  std::string host = {};    // How others reach this process. By default POD_IP, or its own address.
  std::string job_id = {};  // By default PADDLE_JOB_ID, or the scheduler's.
  double timeout_seconds = 120;
};

// For a program under mpirun or srun: even ranks serve, and odd ranks train. It waits until all the
// ranks have met at the master. It has Fleet's spelling, and links no MPI.
class MPISymetricRoleMaker : public RoleMaker {
 public:
  explicit MPISymetricRoleMaker(const MPIRoleOptions& options = {});
};

}  // namespace flotilla
