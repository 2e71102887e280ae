#include "flotilla/fleet/rendezvous/scheduler_task.h"

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/hash.h"

namespace flotilla {
namespace {

std::optional<SchedulerTask> task_in(const char* rank_variable, const char* count_variable) {
  const std::optional<std::string> count = environment(count_variable);
  if (!count) return std::nullopt;
  const int tasks = whole_number_within(count_variable, *count, 1, 2 * kMostTrainers);
  const std::string rank = environment(rank_variable).value_or("0");
  return SchedulerTask{whole_number_within(rank_variable, rank, 0, tasks - 1), tasks,
                       count_variable};
}

bool is_on_one_host(const SchedulerTask& task, const char* local_count_variable) {
  return environment(local_count_variable) == std::to_string(task.count);
}

}  // namespace

// MPI's variables come first, because within a Slurm job mpirun's tasks also inherit the variables
// of the Slurm step that runs mpirun's daemons.
std::optional<SchedulerTask> SchedulerTask::from_environment() {
  if (std::optional<SchedulerTask> task = task_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) {
    task->job_id = environment("PMIX_NAMESPACE").value_or("");
    if (is_on_one_host(*task, "OMPI_COMM_WORLD_LOCAL_SIZE")) task->first_host = "127.0.0.1";
    return task;
  }
  std::optional<SchedulerTask> task = task_in("PMI_RANK", "PMI_SIZE");
  if (task && is_on_one_host(*task, "MPI_LOCALNRANKS")) task->first_host = "127.0.0.1";
  std::optional<SchedulerTask> step = task_in("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  if (!step || (task && task->count != step->count)) return task;
  if (task) step->rank = task->rank;
  step->job_id = fmt::format("{}.{}", environment("SLURM_JOB_ID").value_or(""),
                             environment("SLURM_STEP_ID").value_or(""));
  step->first_host = first_in_host_list(environment("SLURM_STEP_NODELIST").value_or(""));
  return step;
}

// The range lies below the ports that Linux gives to outgoing connections.
std::string SchedulerTask::default_master() const {
  return first_host.empty() ? "" : endpoint_at(first_host, 20'000 + hash_text(job_id) % 10'000);
}

std::string first_in_host_list(std::string_view list) {
  std::string name;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      name += list[at];
      continue;
    }
    name += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return name;
}

}  // namespace flotilla
