#include "flotilla/deploy/cli/train/profile.h"

#include "flotilla/deploy/cli/train/output_folder.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/profiler.h"

namespace flotilla {

void run_profiled(const TrainOptions& options, const std::string& process,
                  const std::function<void()>& work) {
  if (!options.profile) return work();
  const std::filesystem::path folder = OutputFolder(options.output).profile_path();
  make_folders(folder);
  const Profiler profiler;
  work();
  const std::string summary = profiler.summary();
  const std::filesystem::path trace = folder / (process + ".json");
  write_whole_file(trace, profiler.trace());
  write_whole_file(folder / (process + ".txt"), summary);
  // It was asked for, so no log level hides it.
  fmt::print(stderr, "{}: {}The trace is {}\n", process, summary, quote(trace.native()));
}

}  // namespace flotilla
