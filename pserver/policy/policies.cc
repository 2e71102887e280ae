#include "flotilla/pserver/policy/policies.h"

#include <algorithm>

#include "flotilla/pserver/policy/ssp_policy.h"
#include "flotilla/pserver/policy/sync_policy.h"

namespace flotilla {

// The other modes differ in what trainers do.
std::unique_ptr<UpdatePolicy> make_policy(const Job& job, ApplyPushes apply) {
  if (job.mode == Mode::kSync)
    return std::make_unique<SyncPolicy>(job.trainer_count, std::move(apply));
  if (job.mode == Mode::kSsp)
    return std::make_unique<SspPolicy>(job.trainer_count, job.staleness, std::move(apply));
  return std::make_unique<AsyncPolicy>(std::move(apply));
}

std::vector<std::string> mode_names() { return {"sync", "async", "half-async", "ssp", "geo"}; }

std::string mode_name(Mode mode) {
  const auto number = static_cast<size_t>(mode);
  if (number >= mode_names().size()) fail_argument("there is no mode {}", static_cast<int>(mode));
  return mode_names()[number];
}

Mode parse_mode(std::string_view name) {
  const std::vector<std::string> names = mode_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail_argument("the mode is {}; it must be one of {}", quote(name), join(names));
  return static_cast<Mode>(found - names.begin());
}

}  // namespace flotilla
