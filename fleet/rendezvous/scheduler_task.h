#pragma once

#include <optional>
#include <string>

namespace flotilla {

// This process's place among the tasks that mpirun or srun started.
struct SchedulerTask {
  // Returns nothing if neither started this process. Throws kConfiguration if their variables
  // cannot be used.
  static std::optional<SchedulerTask> from_environment();

  // Returns an endpoint on `first_host`, with a port that is a hash of the job's id. It is empty if
  // that host is not known.
  std::string default_master() const;

  int rank;
  int count;
  const char* count_variable;   // The variable that gave `count`, for error messages.
  std::string job_id = {};      // All tasks of one run have the same id. It may be empty.
  std::string first_host = {};  // A host that runs a task, or empty if none is known.
};

// Returns the first name in a Slurm host list such as "node[03-05,9],spare".
std::string first_in_host_list(std::string_view list);

}  // namespace flotilla
