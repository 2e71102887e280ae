#include "flotilla/deploy/launcher/gpu_shares.h"

#include <set>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/cuda/cuda_backend.h"
#include "flotilla/runtime/cuda/gpu_list.h"
#include "flotilla/runtime/os/background_thread.h"

namespace flotilla {

std::vector<int> deal_gpus(const ClusterOptions& options, int trainers) {
  const std::vector<int> listed = options.gpus.empty() ? selected_gpus() : options.gpus;
  const int visible = std::max(visible_gpu_count().value_or(trainers), 1);
  std::vector<int> dealt(trainers);
  for (int i = 0; i < trainers; ++i)
    dealt[i] = listed.empty() ? i % visible : listed[i % listed.size()];
  return dealt;
}

void warn_of_shared_gpus(const std::vector<int>& dealt) {
  const size_t distinct = std::set(dealt.begin(), dealt.end()).size();
  if (distinct == dealt.size()) return;
  log(LogLevel::kWarning, "{} trainers share {} GPU{}", dealt.size(), distinct,
      distinct == 1 ? "" : "s");
}

void expect_gpus(const std::vector<int>& dealt) {
  // The threads that the driver starts must not take the launcher's signals.
  const SignalsBlocked blocked;
  for (const int id : dealt) expect_cuda(id);
}

}  // namespace flotilla
