#include "flotilla/pserver/policy/policies.h"

#include <array>

namespace flotilla {
namespace {

struct ModeEntry {
  Mode mode;
  std::string_view name;
  std::unique_ptr<UpdatePolicy> (*make_policy)(const Job&, ApplyPushes);
};

#define FLOTILLA_MODE_ENTRY(mode, name, factory) ModeEntry{Mode::mode, name, factory},
constexpr std::array kModeEntries = {FLOTILLA_FOR_EACH_MODE(FLOTILLA_MODE_ENTRY)};
#undef FLOTILLA_MODE_ENTRY

const ModeEntry& mode_entry(Mode mode) {
  for (const ModeEntry& entry : kModeEntries) {
    if (entry.mode == mode) return entry;
  }
  fail_argument("there is no mode {}", static_cast<int>(mode));
}

}  // namespace

std::unique_ptr<UpdatePolicy> make_policy(const Job& job, ApplyPushes apply) {
  return mode_entry(job.mode).make_policy(job, std::move(apply));
}

std::vector<std::string> mode_names() {
  std::vector<std::string> names;
  names.reserve(kModeEntries.size());
  for (const ModeEntry& entry : kModeEntries) names.emplace_back(entry.name);
  return names;
}

std::string mode_name(Mode mode) { return std::string(mode_entry(mode).name); }

Mode parse_mode(std::string_view name) {
  for (const ModeEntry& entry : kModeEntries) {
    if (entry.name == name) return entry.mode;
  }
  fail_argument("the mode is {}; it must be one of {}", quote(name), join(mode_names()));
}

}  // namespace flotilla
