#pragma once

#include <optional>
#include <string>

namespace flotilla {

// What mpirun or srun has told this process.
struct SchedulerTask {
  // None if neither started it. Throws if the variables cannot be used.
  static std::optional<SchedulerTask> from_environment();

  // On the first host, at a port that goes by the job. It is empty if that host is not known.
  std::string default_master() const;

  int rank;
  int count;
  const char* count_variable;
  std::string job_id = {};      // The same in all tasks of one run. It may be empty.
  std::string first_host = {};  // If known: one that has a task.
};

// The first name in a list such as "node[03-05,9],spare".
std::string first_in_host_list(std::string_view list);

}  // namespace flotilla
