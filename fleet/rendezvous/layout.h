#pragma once

#include <vector>

#include "flotilla/pserver/net/address/endpoint.h"

namespace flotilla {

inline constexpr int kMostTrainers = 65'536;
inline constexpr int kMostOfEachRoleOnAMachine = 256;

// A launcher sets this to the number of times that it has restarted the job or one of its trainers.
inline constexpr const char* kRestartsVariable = "FLOTILLA_RESTARTS";

// All the servers of a job, or all its trainers.
struct ProcessGroup {
  bool operator==(const ProcessGroup&) const = default;

  bool is_all_local() const { return local_indices.size() == endpoints.size(); }

  Endpoints endpoints = {};
  std::vector<int> local_indices = {};  // This machine runs these entries of `endpoints`.
};

// Where a job's processes are, and which of them this machine runs.
struct JobLayout {
  bool operator==(const JobLayout&) const = default;

  bool is_all_local() const { return servers.is_all_local() && trainers.is_all_local(); }

  ProcessGroup servers;
  ProcessGroup trainers;
};

}  // namespace flotilla
