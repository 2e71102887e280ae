// The table of update modes: what each is called, and which UpdatePolicy a server uses for it.
#pragma once

#include <memory>
#include <string>

#include "flotilla/pserver/policy/update_policy.h"
#include "flotilla/pserver/protocol/job.h"

// Each row gives a Mode, its name on the command line, and the function that makes its policy. A
// new policy is one file in this folder that defines such a function, and one row here. Modes that
// share a policy differ only in what their trainers do.
#define FLOTILLA_FOR_EACH_MODE(ROW)                \
  ROW(kSync, "sync", make_sync_policy)             \
  ROW(kAsync, "async", make_async_policy)          \
  ROW(kHalfAsync, "half-async", make_async_policy) \
  ROW(kSsp, "ssp", make_ssp_policy)                \
  ROW(kGeo, "geo", make_async_policy)

namespace flotilla {

#define FLOTILLA_DECLARE_POLICY_FACTORY(mode, name, factory) \
  std::unique_ptr<UpdatePolicy> factory(const Job& job, ApplyPushes apply);
FLOTILLA_FOR_EACH_MODE(FLOTILLA_DECLARE_POLICY_FACTORY)
#undef FLOTILLA_DECLARE_POLICY_FACTORY

// Makes the policy for the job's mode. The policy calls `apply` for each update.
std::unique_ptr<UpdatePolicy> make_policy(const Job& job, ApplyPushes apply);

// Returns the names of all modes as the command line spells them, in the order of Mode.
std::vector<std::string> mode_names();

// Converts a mode to its name. Throws kInvalidArgument for a value that is not a Mode.
std::string mode_name(Mode mode);

// Converts a name to its mode. Throws kInvalidArgument, listing the names, for an unknown one.
Mode parse_mode(std::string_view name);

}  // namespace flotilla
