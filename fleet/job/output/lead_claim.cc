#include "flotilla/fleet/job/output/lead_claim.h"

#include <fcntl.h>

#include <algorithm>

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/pserver/client/trainer_member.h"
#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/os/file.h"

namespace flotilla::job {
namespace {

constexpr std::string_view kClaimPrefix = ".lock.lead-";

}  // namespace

LeadClaim::LeadClaim(std::filesystem::path folder, uint64_t run, int64_t term)
    : folder_(std::move(folder)),
      prefix_(fmt::format("{}{:016x}-", kClaimPrefix, run)),
      term_(term) {
  if (term_ > 1) File(folder_ / (prefix_ + std::to_string(term_)), O_WRONLY | O_CREAT).sync();
  std::error_code ignored;
  for (const std::string& name : names_in_folder(folder_)) {
    if (name.starts_with(kClaimPrefix) && term_in(name) < term_)
      std::filesystem::remove(folder_ / name, ignored);
  }
}

LeadClaim LeadClaim::of(Fleet& fleet, const std::filesystem::path& folder) {
  const FleetState& state = FleetState::of(fleet);
  if (state.slice_term == 0) return {};
  return {folder, state.member->view()->run(), state.slice_term};
}

bool LeadClaim::is_current() const {
  const auto is_later = [this](const std::string& name) { return term_in(name) > term_; };
  return term_ == 0 || std::ranges::none_of(names_in_folder(folder_), is_later);
}

int64_t LeadClaim::term_in(const std::string& name) const {
  if (!name.starts_with(prefix_)) return 0;
  return parse_number<int64_t>(name.substr(prefix_.size())).value_or(0);
}

}  // namespace flotilla::job
