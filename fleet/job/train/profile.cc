#include "flotilla/fleet/job/train/profile.h"

#include <absl/cleanup/cleanup.h>

#include <atomic>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/runtime/profiler.h"

namespace flotilla::job {

void run_profiled(const TrainOptions& options, const TrainControl& control,
                  const std::string& process, const std::function<void()>& work) {
  // A process has one profiler, so the first of its slices to begin a pass profiles them all.
  static std::atomic<bool> is_profiling = false;
  if (!options.profile || is_profiling.exchange(true)) return work();
  const absl::Cleanup done = [] { is_profiling = false; };
  const std::filesystem::path folder = OutputFolder(options.output).profile_path();
  make_folders(folder);
  const Profiler profiler;
  work();
  const std::string summary = profiler.summary();
  const std::filesystem::path trace = folder / (process + ".json");
  write_whole_file(trace, profiler.trace());
  write_whole_file(folder / (process + ".txt"), summary);
  if (control.on_profile) control.on_profile({process, summary, trace});
}

}  // namespace flotilla::job
