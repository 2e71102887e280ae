#pragma once

#include <filesystem>
#include <string>

#include "flotilla/fleet/fleet.h"

namespace flotilla::job {

// Tells an owner of slice 0 whether a later one has begun to write in the output folder.
//
// A trainer that was frozen or cut off runs on for a while after its slice has moved. The servers
// ignore it, but the folder would not. So each later owner leaves an empty file that names its
// term.
class LeadClaim {
 public:
  LeadClaim() = default;  // This one is always current.

  // Terms count from 1 within each `run` of the job. It removes the files of earlier claims.
  LeadClaim(std::filesystem::path folder, uint64_t run, int64_t term);

  // Makes the claim of trainer 0 or slice 0. That of a slice that cannot move is always current.
  static LeadClaim of(Fleet& fleet, const std::filesystem::path& folder);

  bool is_current() const;

 private:
  // Returns 0 unless the file is a claim of this run.
  int64_t term_in(const std::string& name) const;

  std::filesystem::path folder_;
  std::string prefix_;
  int64_t term_ = 0;
};

}  // namespace flotilla::job
