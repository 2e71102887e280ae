#include "flotilla/deploy/launcher/gpu_shares.h"

#include <set>

#include "flotilla/runtime/cuda/gpu_list.h"
#include "flotilla/runtime/log.h"

namespace flotilla {

std::vector<int> deal_gpus(const LaunchOptions& options, int trainers) {
  const bool are_used = options.uses_gpus || !options.cluster.gpus.empty();
  const std::vector<int> listed =
      options.cluster.gpus.empty() ? selected_gpus() : options.cluster.gpus;
  const int visible = std::max(visible_gpu_count().value_or(trainers), 1);
  std::vector<int> dealt(trainers);
  for (int i = 0; i < trainers; ++i)
    dealt[i] = listed.empty() ? i % visible : listed[i % listed.size()];
  const size_t distinct = std::set(dealt.begin(), dealt.end()).size();
  if (are_used && distinct < dealt.size()) {
    log(LogLevel::kWarning, "{} trainers share {} GPU{}", trainers, distinct,
        distinct == 1 ? "" : "s");
  }
  return dealt;
}

}  // namespace flotilla
