#include "flotilla/fleet/rendezvous/rendezvous.h"
#include "flotilla/fleet/rendezvous/scheduler_task.h"
#include "flotilla/fleet/role_maker.h"
#include "flotilla/pserver/net/address/reserved_port.h"
#include "flotilla/runtime/base/environment.h"

namespace flotilla {
namespace {

// Returns the option if it is set, or else the variable if that is set, or else `otherwise`.
std::string option_or_variable(const std::string& given, const char* variable,
                               const std::string& otherwise = "") {
  return given.empty() ? std::string(trim(environment(variable).value_or(otherwise))) : given;
}

SchedulerTask symmetric_task() {
  const std::optional<SchedulerTask> task = SchedulerTask::from_environment();
  if (!task) {
    fail(ErrorCode::kConfiguration,
         "the MPI role maker needs mpirun or srun, but none of OMPI_COMM_WORLD_SIZE, PMI_SIZE and "
         "SLURM_STEP_NUM_TASKS is set");
  }
  if (task->count % 2 != 0) {
    fail(ErrorCode::kConfiguration,
         "{} is {}; even ranks serve and odd ranks train, so it must be an even number",
         task->count_variable, task->count);
  }
  return *task;
}

std::string master_for(const SchedulerTask& task, const MPIRoleOptions& options) {
  std::string master = option_or_variable(options.master, "PADDLE_MASTER");
  if (master.empty()) master = task.default_master();
  if (master.empty()) {
    fail(ErrorCode::kConfiguration,
         "the ranks need a place to meet; set PADDLE_MASTER to host:port, with the host of one of "
         "them and a free port");
  }
  expect_endpoint(master, "the master");
  return master;
}

}  // namespace

MPISymetricRoleMaker::MPISymetricRoleMaker(const MPIRoleOptions& options) : RoleMaker({}) {
  if (!(options.timeout_seconds > 0))
    fail(ErrorCode::kConfiguration, "timeout_seconds is {}; it must be above 0",
         options.timeout_seconds);
  const SchedulerTask task = symmetric_task();
  const bool is_server = task.rank % 2 == 0;
  const auto port = std::make_shared<ReservedPort>();
  proto::Join join;
  join.set_job_id(option_or_variable(options.job_id, "PADDLE_JOB_ID", task.job_id));
  join.set_size(task.count);
  join.set_rank(task.rank);
  join.set_host(without_brackets(option_or_variable(options.host, "POD_IP")));
  (is_server ? join.mutable_servers() : join.mutable_trainers())->add_ports(port->number());
  const JobLayout layout =
      Rendezvous(master_for(task, options), join, "task", {options.timeout_seconds, [] {}})
          .join_once();
  options_ = {.current_id = task.rank / 2,
              .role = is_server ? Role::kServer : Role::kWorker,
              .worker_num = task.count / 2,
              .server_endpoints = layout.servers.endpoints,
              .worker_endpoints = layout.trainers.endpoints,
              .job_id = join.job_id()};
  reserved_port_ = port;
}

}  // namespace flotilla
