#pragma once

#include <filesystem>
#include <string>

namespace flotilla {

// Counts a job's restarts against their limit. A checkpoint forgives all that came before it, so
// the limit ends only a job that keeps failing without getting anywhere.
class RestartBudget {
 public:
  // The budget keeps a hidden file in `folder`, which the job's processes must be able to write.
  RestartBudget(int limit, const std::filesystem::path& folder);
  RestartBudget(const RestartBudget&) = delete;
  RestartBudget& operator=(const RestartBudget&) = delete;
  ~RestartBudget();

  // Returns the file that the processes make at each checkpoint.
  const std::filesystem::path& progress_file() const { return progress_file_; }

  // Looks for that file, and passes the news on to whatever restarts this launcher.
  void note_progress();

  // Takes in the counts of the job's other machines.
  void catch_up(int restarts, int forgiven);

  bool has_restart_left() const { return restarts_ - forgiven_ < limit_; }

  // Counts a restart, and returns a text such as "2 of 3".
  std::string spend();

  int restarts() const { return restarts_; }
  int forgiven() const { return forgiven_; }

 private:
  int limit_;
  std::filesystem::path progress_file_;
  int restarts_ = 0;
  int forgiven_ = 0;
};

}  // namespace flotilla
