// Role makers tell a process what it is in a job, and where the servers are.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace flotilla {

enum class Role { kWorker, kServer };

struct RoleOptions {
  int current_id = 0;  // This process's index among the processes of its role.
  Role role = Role::kWorker;
  int worker_num = 0;  // The number of trainers. 0 stands for the length of worker_endpoints.

  // Each endpoint is "host:port", and every process must list them in the same order. The trainers'
  // endpoints are optional, since trainers listen on nothing.
  std::vector<std::string> server_endpoints = {};
  std::vector<std::string> worker_endpoints = {};

  std::string job_id = {};  // A server refuses a trainer whose job id differs from its own.
};

// What Fleet::init takes. It is an immutable value that is cheap to copy. The derived classes add
// only constructors, so copying one of them to a RoleMaker loses nothing.
class RoleMaker {
 protected:
  explicit RoleMaker(RoleOptions options) : options_(std::move(options)) {}

 private:
  friend class Fleet;
  friend class MPISymetricRoleMaker;

  RoleOptions options_;
  std::shared_ptr<void> reserved_port_;  // It keeps the port that this process announced free.
};

// Takes the role from the program. The constructor throws if the options are inconsistent.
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
  // The "host:port" where the ranks meet. The default is PADDLE_MASTER, or else the endpoint that
  // docs/mpi.md describes.
  std::string master = {};

  // The host by which others reach this process. The default is POD_IP, or else its own address.
  std::string host = {};

  std::string job_id = {};       // The default is PADDLE_JOB_ID, or else the scheduler's job id.
  double timeout_seconds = 120;  // How long to wait for the other ranks.
};

// Gives roles to a program under mpirun or srun: even ranks serve, and odd ranks train. The
// constructor waits until all the ranks have met at the master. It uses no MPI library. The name is
// spelled as in Paddle's Fleet.
class MPISymetricRoleMaker : public RoleMaker {
 public:
  explicit MPISymetricRoleMaker(const MPIRoleOptions& options = {});
};

}  // namespace flotilla
