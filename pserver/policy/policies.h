#pragma once

#include <memory>
#include <string>

#include "flotilla/pserver/policy/update_policy.h"
#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

std::unique_ptr<UpdatePolicy> make_policy(const Job& job, ApplyPushes apply);

// As the command line spells them, in the order of Mode.
std::vector<std::string> mode_names();
std::string mode_name(Mode mode);
Mode parse_mode(std::string_view name);

}  // namespace flotilla
